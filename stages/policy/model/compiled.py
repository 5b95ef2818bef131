"""Run a decoder layer compiled, with one compilation for all layers.

Attention is an operator that the compiler cannot see into, so neither the layer's number nor the
cache's size is part of the compiled code.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import AttentionSpec
from rshd.stages.policy.model.network import Attend

_current: ContextVar[Callable[[Tensor, Tensor, Tensor, AttentionSpec], Tensor]] = ContextVar("attention")


@torch.library.custom_op("rshd::attend", mutates_args=())
def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, window: int | None, softcap: float | None) -> Tensor:
    return _current.get()(q, k, v, AttentionSpec(scale, window, softcap)).contiguous()


@attend.register_fake
def _(q: Tensor, k: Tensor, v: Tensor, scale: float, window: int | None, softcap: float | None) -> Tensor:
    return q.new_empty(q.shape)


def _forward(layer: Any, *arguments: Any, **options: Any) -> Any:
    return type(layer).forward(layer, *arguments, **options)


def run(layer: torch.nn.Module, number: int, *arguments: Any, attend: Attend, **options: Any) -> Any:
    for tensor in (arguments[0], options["position_ids"], *(options.get("position_embeddings") or ())):
        torch._dynamo.maybe_mark_dynamic(tensor, 1)
    token = _current.set(partial(attend, number))
    try:
        return route.run_compiled(_forward, False, layer, *arguments, **options)
    finally:
        _current.reset(token)
