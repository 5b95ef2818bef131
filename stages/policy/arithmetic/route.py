"""How this process carries the arithmetic out. Every route gives the same bits; they differ in speed."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rshd.stages.policy.arithmetic.shortcuts import Shortcuts, note

_log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Route:
    carrier: torch.dtype = torch.bfloat16
    """The type in which matrix kernels get the integers of the precision bfloat16."""
    kernel: bool = False
    """Attention runs in our Triton kernel."""
    compiled: bool = False
    shortcuts: Shortcuts = field(default_factory=Shortcuts, init=False, repr=False, compare=False)


current = Route()


@contextmanager
def eagerly() -> Iterator[None]:
    """For work that is too small to be worth compiling."""
    before, current.compiled = current.compiled, False
    try:
        yield
    finally:
        current.compiled = before


_INDUCTOR: dict[str, Any] = {
    # Each of these forbids a shortcut that rounds differently.
    "emulate_precision_casts": True,
    "eager_numerics.division_rounding": True,
    "eager_numerics.disable_ftz": True,
    "cpp.enable_unsafe_math_opt_flag": False,
    "cpp.enable_floating_point_contract_flag": "off",
    "pattern_matcher": False,
    # Else a kernel that was first compiled for a small input stays on one thread.
    "cpp.dynamic_threads": True,
    # Code that is made for one thread has races on several, and the compiler's cache would hand it on.
    "cpp.threads": max(2, torch.get_num_threads()),
    "size_asserts": False,
    # Else each process first spends seconds on test programs. Code that does not compile is done without.
    "cpp.vec_isa_ok": True,
    # Places come from our own tables. Tokens, which may come from a stranger, are looked up eagerly.
    "assert_indirect_indexing": False,
}
# More than one, since the first may be all zeros.
_TRIALS = 3
_thread = threading.local()


def _give_up(cause: object) -> None:
    current.compiled, reason = False, str(cause).strip().partition("\n")[0]
    _log.warning(f"Going on without torch.compile, which is slower and gives the same bits: {reason}")


def _same(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    pairs = zip(found, expected, strict=True)
    return all(bool(((one == other) | ((one != one) & (other != other))).all()) for one, other in pairs)


def _checked_inductor(graph: Any, examples: list[Any]) -> Callable[..., Any]:
    """A compiled graph is used only after it has given eager torch's bits on its first real inputs."""
    from torch import _inductor

    known = set(_inductor.list_options())
    options = {name: value for name, value in _INDUCTOR.items() if name in known}
    try:
        compiled = _inductor.compile(copy.deepcopy(graph), examples, options)
    except Exception as error:  # The compiler raises many types, most often for want of a C++ compiler.
        _give_up(error)
        return cast(Callable[..., Any], graph.forward)
    unproven = _TRIALS

    def run(*arguments: Any) -> Any:
        nonlocal unproven, compiled
        if not unproven:
            note(compiled, arguments, outputs := compiled(*arguments))
            return outputs
        # Comparing waits for the device, which the capture of a CUDA graph forbids.
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return compiled(*arguments)
        expected, unproven = graph.forward(*arguments), unproven - 1
        if not _same(compiled(*arguments), expected):
            compiled, unproven = graph.forward, 0
            _give_up("its code rounds differently here")
        return expected

    return run


@cache
def _compiled(function: Callable[..., Any], dynamic: bool) -> Callable[..., Any]:
    return torch.compile(function, backend=_checked_inductor, fullgraph=True, dynamic=dynamic)


def _configure_thread() -> None:
    """One compilation serves all sizes, and numbers are constants in it. torch keeps these settings by thread."""
    import torch._dynamo
    from torch.fx.experimental import _config as shapes

    dynamo: Any = torch._dynamo.config
    dynamo.specialize_float = dynamo.specialize_int = True
    dynamo.recompile_limit = 256
    shapes.use_duck_shape = False
    _thread.configured = True


def run_compiled(function: Callable[..., Any], dynamic: bool, *arguments: Any, **options: Any) -> Any:
    """With `dynamic`, no size of any tensor is a constant in the compiled code."""
    if not hasattr(_thread, "configured"):
        _configure_thread()
    try:
        return _compiled(function, dynamic)(*arguments, **options)
    except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
        _give_up(error)
    return function(*arguments, **options)


def in_loops(x: Tensor) -> bool:
    """Whether this value is being compiled to a CPU's loops, some of which are slow unless they are guided."""
    return torch.compiler.is_compiling() and x.is_cpu


def once(x: Tensor) -> Tensor:
    """Of a fresh tensor, not a view. Such loops then keep its values in memory, and do not each compute them anew."""
    return x.as_strided(x.shape, x.stride()) if in_loops(x) else x


def _fused(function: F, dynamic: bool) -> F:
    def checked(*arguments: Any) -> Any:
        for tensor in () if dynamic else tree_leaves(arguments):
            if isinstance(tensor, Tensor):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return run_compiled(function, dynamic, *arguments)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not current.compiled or torch.compiler.is_compiling():
            return function(*arguments)
        return current.shortcuts.call(checked, *[one.detach() if isinstance(one, Tensor) else one for one in arguments])

    return cast(F, call)


def fused(function: F) -> F:
    """For a pure function of tensors, which runs outside autograd and is compiled if the route says so."""
    return _fused(function, dynamic=True)


def fused_by_shape(function: F) -> F:
    """Likewise, but compiled for all sizes except each tensor's first. Its short inner loops are then much faster."""
    return _fused(function, dynamic=False)
