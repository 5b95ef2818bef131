"""What the engine asks of a network: everything but attention, which the engine supplies.

Shapes: N tokens, H query heads, K key heads, D head width, M model width, V vocabulary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair, quantize_heads
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.model.head import Head


class Attend(Protocol):
    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor: ...


@dataclass(frozen=True)
class QuantizedAttention:
    """Attention without a backward pass, which a compiled layer can call with heads that it has quantised itself."""

    attend: Callable[[int, Pair, KeyValues, AttentionSpec], Tensor]
    narrow: bool

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        return self.attend(
            layer, *quantize_heads(q_NHD.contiguous(), k_NKD.contiguous(), v_NKD.contiguous(), self.narrow), spec
        )


class Mode(Enum):
    PLAIN = auto()
    RECOMPUTE = auto()
    """Keep only each layer's input for the backward pass."""
    COMPILED = auto()
    """Each layer as a whole, which saves calls where they are many and small."""


@dataclass(frozen=True)
class Shape:
    layers: int
    key_heads: int
    head_width: int
    vocabulary: int
    cache_ratio: int
    """Tokens of KV cache that take about as much memory as one token of a training pass."""
    positions: int | None = None
    """The size of the table of positions, for a model that has one."""


class Network(Protocol):
    parameters: dict[str, Tensor]
    gradient: GradientSum
    """Backward passes add to this, and leave no `grad` on a parameter."""
    shape: Shape
    device: torch.device
    dtype: torch.dtype
    """Of activations and trained parameters."""
    narrow: bool
    head: Head

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode = Mode.PLAIN) -> Tensor: ...

    def refresh(self) -> None:
        """Bring whatever is derived from `parameters` up to date."""

    def reset(self, seed: int) -> None: ...
