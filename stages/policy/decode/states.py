"""The cache of recurrent layers: the state after each prefix, and each sequence's own memory."""

from torch import Tensor

from rshd.stages.policy.decode.capacity import CacheCapacity
from rshd.stages.policy.model.packing import Integers
from rshd.stages.policy.model.recurrence import Recurrence, on


class States:
    def __init__(self, capacity: CacheCapacity) -> None:
        self._capacity = capacity
        self._prefixes: dict[Recurrence, Tensor] = {}
        self._sequences: dict[Recurrence, list[Tensor]] = {}

    def _after_prefixes(self, layer: Recurrence, like: Tensor) -> Tensor:
        """The last state stays 0, for sequences without a prefix."""
        if layer not in self._prefixes:
            self._prefixes[layer] = layer.zeros(self._capacity.prefixes + 1, like)
        return self._prefixes[layer]

    def prefill(self, starts: Integers, lengths: Integers, layer: Recurrence, x_NI: Tensor) -> Tensor:
        y_NO, states, _ = layer.scan(x_NI, lengths, layer.zeros(len(lengths), x_NI))
        self._after_prefixes(layer, x_NI).index_copy_(0, on(x_NI, starts // self._capacity.prefix_length), states)
        return y_NO

    def step(self, segments: Tensor, layer: Recurrence, x_NI: Tensor) -> Tensor:
        """`segments` has the four lines of `Segments`, in the cache's places."""
        capacity, (start, length, prefix_start, prefix_length) = self._capacity, segments
        slots = (start - capacity.sequence_starts.start) // capacity.sequence_length
        if (new := length == 0).any():
            prefixes = (prefix_start // capacity.prefix_length).masked_fill(prefix_length == 0, capacity.prefixes)
            first = layer.memory(self._after_prefixes(layer, x_NI).index_select(0, prefixes[new]))
            if layer not in self._sequences:
                self._sequences[layer] = [one.new_empty(capacity.sequences, *one.shape[1:]) for one in first]
            for whole, part in zip(self._sequences[layer], first, strict=True):
                whole.index_copy_(0, slots[new], part)
        return layer.step(x_NI, self._sequences[layer], slots, length)
