"""What the engine asks of a network: everything but attention, which the engine supplies.

Shapes: N tokens, H query heads, K key heads, D head width, M model width, V vocabulary.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.noise import signed, splitmix, uniform
from rshd.stages.streams import Stream


class AttentionSpec(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int | None = None
    """A token sees this many tokens, itself included."""
    softcap: float | None = None


class Attend(Protocol):
    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor: ...


class Mode(Enum):
    PLAIN = auto()
    RECOMPUTE = auto()
    """Keep only each layer's input for the backward pass."""
    COMPILED = auto()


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
    shape: Shape
    device: torch.device
    dtype: torch.dtype
    trains_head: bool

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode) -> Tensor: ...

    def logits(self, hidden_NM: Tensor) -> Tensor: ...

    def refresh(self) -> None:
        """Bring whatever is derived from `parameters` up to date."""

    def reset(self, seed: int) -> None: ...


def tempered(network: Network, hidden_NM: Tensor, temperature: float) -> Tensor:
    """The logits that sampler, teacher, student and auditor all use, in at least float32."""
    logits_NV = network.logits(hidden_NM).to(torch.promote_types(network.dtype, torch.float32))
    return logits_NV if temperature == 1 else logits_NV / temperature


def initial_uniform(seed: int, name: str, like: Tensor) -> Tensor:
    """Draws in (0, 1) for a parameter, the same on every machine and in every version of torch."""
    key = torch.tensor(signed(Stream(f"rshd/{seed}/init/{name}").key))
    return uniform(splitmix(key, torch.arange(like.numel()))).view(like.shape)
