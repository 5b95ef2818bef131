"""Run a decoder layer compiled, with one compilation for all layers.

Attention is an operator that the compiler cannot see into, so neither the layer's number nor the
cache's size is part of the compiled code.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from rshd.stages.policy.model.network import Attend, AttentionSpec

_current: ContextVar[Callable[[Tensor, Tensor, Tensor, AttentionSpec], Tensor]] = ContextVar("attention")


@torch.library.custom_op("rshd::attend", mutates_args=())
def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, window: int | None, softcap: float | None) -> Tensor:
    return _current.get()(q, k, v, AttentionSpec(scale, window, softcap)).contiguous()


@attend.register_fake
def _(q: Tensor, k: Tensor, v: Tensor, scale: float, window: int | None, softcap: float | None) -> Tensor:
    return q.new_empty(q.shape)


def _forward(layer: Any, *arguments: Any, **options: Any) -> Any:
    return type(layer).forward(layer, *arguments, **options)


@cache
def _compiled() -> Callable[..., Any]:
    # `deterministic` forbids choosing by timing between kernels that round differently.
    return torch.compile(_forward, fullgraph=True, dynamic=False, options={"deterministic": True})


def run(layer: torch.nn.Module, number: int, *arguments: Any, attend: Attend, **options: Any) -> Any:
    for tensor in (arguments[0], options["position_ids"], *(options.get("position_embeddings") or ())):
        torch._dynamo.maybe_mark_dynamic(tensor, 1)
    token = _current.set(partial(attend, number))
    try:
        # Each model that a process loads is another compilation of the same function.
        with torch._dynamo.config.patch(recompile_limit=256):
            return _compiled()(layer, *arguments, **options)
    finally:
        _current.reset(token)
