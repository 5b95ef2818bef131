"""Run a decoder layer compiled, with one compilation for all layers.

Attention is an operator that the compiler cannot see into, so neither the layer's number nor the
cache's size is part of the compiled code.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair, quantize_heads
from rshd.stages.policy.arithmetic.shortcuts import Shortcuts
from rshd.stages.policy.model.network import QuantizedAttention

_current: ContextVar[Callable[[Pair, KeyValues, AttentionSpec], Tensor]] = ContextVar("attention")


def _attend(parts: list[Tensor], scale: float, window: int | None, softcap: float | None) -> Tensor:
    q, q_scales, *stored = (one.contiguous() for one in parts)
    return _current.get()((q, q_scales), KeyValues(*stored), AttentionSpec(scale, window, softcap))


# Not `torch.library.custom_op`, whose wrappers are slow.
_library = torch.library.Library("rshd", "FRAGMENT")
_library.define("attend(Tensor[] parts, float scale, int? window, float? softcap) -> Tensor")
_library.impl("attend", _attend, "CompositeExplicitAutograd")
_library.impl("attend", lambda parts, *_: parts[1].new_empty(parts[0].shape), "Meta")


@dataclass(frozen=True)
class _Opaque:
    narrow: bool

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        queries, new = quantize_heads(q_NHD.contiguous(), k_NKD.contiguous(), v_NKD.contiguous(), self.narrow)
        out: Tensor = torch.ops.rshd.attend([*queries, *new], *spec)
        return out


def _forward(layer: Any, *arguments: Any, **options: Any) -> Any:
    return type(layer).forward(layer, *arguments, **options)


def _checked(layer: torch.nn.Module, arguments: Sequence[Any], options: Mapping[str, Any], narrow: bool) -> Any:
    for tensor in (*arguments, options["position_ids"], *(options.get("position_embeddings") or ())):
        if isinstance(tensor, Tensor):
            torch._dynamo.maybe_mark_dynamic(tensor, 1)
    # Gemma 4's later layers read the keys and values of earlier ones.
    for tensor in chain.from_iterable(options.get("shared_kv_states", {}).values()):
        torch._dynamo.maybe_mark_dynamic(tensor, 2)
    return route.run_compiled(_forward, False, layer, *arguments, attend=_Opaque(narrow), **options)


def run(
    shortcuts: Shortcuts, layer: Any, number: int, *arguments: Any, attend: QuantizedAttention, **options: Any
) -> Any:
    token = _current.set(partial(attend.attend, number))
    try:
        return shortcuts.call(_checked, layer, arguments, options, attend.narrow)
    finally:
        _current.reset(token)
