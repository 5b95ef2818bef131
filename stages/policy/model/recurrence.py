"""Layers that carry a state from token to token, over the segments of a pack.

Shapes: N tokens, S segments, I inputs, O outputs.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.elementary import in_order
from rshd.stages.policy.model.packing import Integers, Segments, runs


class Scan(NamedTuple):
    y_NO: Tensor
    states: Tensor
    """After each segment."""
    saved: Sequence[Tensor]
    """For the backward pass."""


class Recurrence(nn.Module):
    """`scan` takes whole segments, laid end to end, and `step` gives the same bits token by token."""

    state_shape: tuple[int, ...]

    def zeros(self, count: int, like: Tensor) -> Tensor:
        return like.new_zeros(count, *self.state_shape)

    def scan(self, x_NI: Tensor, lengths_S: Integers, states: Tensor) -> Scan:
        raise NotImplementedError

    def scan_backward(
        self, saved: Sequence[Tensor], lengths_S: Integers, dy_NO: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradients of the inputs and of the first states. `after` is that of the last states."""
        raise NotImplementedError

    def memory(self, states: Tensor) -> list[Tensor]:
        """What decoding keeps for sequences that start from these states."""
        raise NotImplementedError

    def step(self, x_SI: Tensor, memory: Sequence[Tensor], slots_S: Tensor, lengths_S: Tensor) -> Tensor:
        """One more token of the sequences in these slots of the memory, which have taken so many."""
        raise NotImplementedError


Recur = Callable[[Recurrence, Tensor], Tensor]


def on(like: Tensor, places: Integers) -> Tensor:
    return torch.from_numpy(places).to(like.device)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: Recurrence, lengths_S: Integers, x_NI: Tensor, states: Tensor) -> Any:
        y_NO, after, saved = layer.scan(x_NI.detach(), lengths_S, states.detach())
        context.layer, context.lengths = layer, lengths_S
        context.save_for_backward(*saved)
        return y_NO, after

    @staticmethod
    def backward(context: Any, dy_NO: Tensor, after: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.layer.scan_backward(context.saved_tensors, context.lengths, dy_NO, after)


class _Inherit(torch.autograd.Function):
    """Each suffix gets its prefix's state. Their gradients are added in the pack's order."""

    @staticmethod
    def forward(context: Any, states: Tensor, owners: Integers) -> Tensor:
        context.owners, context.count = owners, len(states)
        return states.index_select(0, on(states, owners))

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, None]:
        groups = dy.split_with_sizes(np.bincount(context.owners, minlength=context.count).tolist())
        return torch.stack([in_order([torch.zeros_like(dy[0]), *group]) for group in groups]), None


class PackedRecurrence:
    """First the segments that follow no prefix, and then the others."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments

    @cached_property
    def _phases(self) -> list[Segments]:
        later = self._segments.prefix_length > 0
        return [Segments(*(column[kept] for column in self._segments)) for kept in (~later, later)]

    def __call__(self, layer: Recurrence, x_NI: Tensor) -> Tensor:
        first, second = self._phases
        order = np.concatenate([runs(phase.start, phase.length) for phase in self._phases])
        parts = x_NI.index_select(0, on(x_NI, order)).split_with_sizes([first.length.sum(), second.length.sum()])
        scan: Any = _Scan.apply
        y_NO, states = scan(layer, first.length, parts[0], layer.zeros(len(first.length), x_NI))
        if len(second.length):
            inherited = _Inherit.apply(states, first.start.searchsorted(second.prefix_start))  # type: ignore[no-untyped-call]
            y_NO = torch.cat([y_NO, scan(layer, second.length, parts[1], inherited)[0]])
        out_NO: Tensor = y_NO.index_select(0, on(x_NI, order.argsort()))
        return out_NO
