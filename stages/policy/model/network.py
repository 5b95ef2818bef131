"""What the engine asks of a network: everything but attention, which the engine supplies.

Shapes: N tokens, H query heads, K key heads, D head width, M model width, V vocabulary.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.model.head import Head


class Attend(Protocol):
    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor: ...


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
