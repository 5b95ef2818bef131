"""What the engine asks of a network: everything but attention and recurrence, which the engine supplies.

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
from rshd.stages.policy.model.recurrence import Recur


class Attend(Protocol):
    """How the tokens of one pass reach those before them."""

    @property
    def recur(self) -> Recur: ...

    @property
    def prefixes_N(self) -> Tensor:
        """The length of the prefix of each token's sequence."""

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor: ...


@dataclass(frozen=True)
class QuantizedAttention:
    """Attention without a backward pass, which a compiled layer can call with heads that it has quantised itself."""

    attend: Callable[[int, Pair, KeyValues, AttentionSpec], Tensor]
    narrow: bool
    recur: Recur
    prefixes_N: Tensor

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
    """Those with attention."""
    key_heads: int
    head_width: int
    """These two are of the layer with the widest heads."""
    vocabulary: int
    cache_ratio: int
    """Tokens of KV cache that take about as much memory as one token of a training pass."""
    positions: int | None = None
    """The size of the table of positions, for a model that has one."""
    state_bytes: int = 0
    """What recurrent layers keep for each sequence while it is decoded."""
    static: bool = True
    """The kernels of a decoding step do not depend on its values, so a GPU can replay them."""
    shares_beginnings: bool = True
    """Prompts that begin alike can share that work. They cannot if a layer reads where a prefix ends."""

    @property
    def state_tokens(self) -> int:
        """Tokens of KV cache, in bfloat16, that take as much memory as `state_bytes`."""
        return self.state_bytes // (4 * self.layers * self.key_heads * self.head_width)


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
