"""Sees every operator that torch runs, and notes each whose result could differ between machines."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def names(text):
    return frozenset(text.split())


# They move, select, compare or convert values, and compute none.
COPIES = names(
    "_local_scalar_dense _reorder_linear_weight _to_copy _unsafe_view alias block_diag cat clone copy detach embedding "
    "empty empty_like eq equal expand full_like gather ge gt index index_copy index_select le lift_fresh lt "
    "masked_fill ne new_empty new_full new_ones new_zeros ones_like permute repeat scalar_tensor scatter searchsorted "
    "select select_backward slice slice_backward split split_with_sizes squeeze stack t transpose unbind unsqueeze "
    "view where zero zeros zeros_like"
)
# IEEE 754 fixes their results.
ROUNDED_ONCE = names("abs add amax ceil clamp clamp_max clamp_min div floor maximum mul neg round rsub sub")


def _limit(dtype):
    return 2.0 ** (53 if dtype == torch.float64 else 24)


def _whole(*tensors):
    return all(torch.equal(one, one.round()) for one in tensors)


def _exact_product(a, b):
    return _whole(a, b) and (a.double().abs() @ b.double().abs()).max() <= _limit(a.dtype)


def is_exact(name, arguments, options, result):
    floats = [
        one for one in tree_leaves((arguments, result)) if isinstance(one, torch.Tensor) and one.is_floating_point()
    ]
    if not floats or name in COPIES:
        return True
    first = arguments[0]
    if name in ROUNDED_ONCE:
        # CUDA divides by a number by multiplying with its reciprocal, and `alpha` invites a fused multiply-add.
        plain = not options and (name != "div" or (isinstance(arguments[1], torch.Tensor) and arguments[1].dim() > 0))
        return plain and all(one.dtype in (torch.float32, torch.float64) for one in tree_leaves(result)[:1])
    if name == "sort":
        return options.get("stable") and not (first == 0).logical_and(first.signbit()).any()
    if name == "index_put":
        return len(arguments) < 4 or not arguments[3]
    if name == "sqrt":
        return first.dtype == torch.float64 and torch.equal(first, first.float().double())
    if name in ("sum", "cumsum"):
        return (
            len(arguments) > 1
            and _whole(first)
            and first.double().abs().sum(arguments[1]).max() <= _limit(result.dtype)
        )
    if name in ("mm", "bmm"):
        return _exact_product(*arguments)
    if name == "_linear_pointwise":
        return arguments[2] is None and _exact_product(first, arguments[1].to_dense().T)
    if name == "index_add":
        return not first.any() and len(arguments[2].unique()) == len(arguments[2])
    return False


class Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen, self.inexact = set(), set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name, options = operator.overloadpacket.__name__.removesuffix("_"), options or {}
        result = operator(*arguments, **options)
        self.seen.add(name)
        if not is_exact(name, arguments, options, result):
            self.inexact.add(name)
        return result


def most_gradients(tensor):
    """The most gradients that autograd adds up for any one value. The slices of one never overlap, so count once."""
    uses, waiting, visited = Counter(), [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) not in visited:
            visited.add(node)
            for source, place in node.next_functions:
                if source is not None:
                    uses[
                        source, place, "slices" if node.name().startswith(("SliceBackward", "SelectBackward")) else node
                    ] = 1
                    waiting.append(source)
    return max(Counter(key[:2] for key in uses).values())
