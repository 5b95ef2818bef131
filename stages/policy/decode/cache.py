"""Keys and values for decoding: a prefix is stored once, however many sequences continue it.

Shapes as in `network`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.network import Network, QuantizedAttention
from rshd.stages.policy.model.packing import Integers, Pack, runs

# Places at the end of the cache, for the padding of as many steps of fixed size.
SPARE = 16

Reader = Callable[[Pair, KeyValues, KeyValues, AttentionSpec], Tensor]


class CacheCapacity(NamedTuple):
    """The cache is a line of places for tokens: all slots for prefixes, then all for sequences."""

    prefixes: int
    prefix_length: int
    sequences: int
    sequence_length: int

    @property
    def tokens(self) -> int:
        return self.prefixes * self.prefix_length + self.sequences * self.sequence_length

    @property
    def prefix_starts(self) -> range:
        return range(0, self.prefixes * self.prefix_length, self.prefix_length)

    @property
    def sequence_starts(self) -> range:
        return range(self.prefixes * self.prefix_length, self.tokens, self.sequence_length)


class KVCache:
    """Attention reads only places that were written, so none is cleared, and unused memory stays untouched."""

    def __init__(self, network: Network, capacity: CacheCapacity) -> None:
        self._network, self.spare = network, capacity.tokens
        shape, integers = network.shape, torch.bfloat16 if network.narrow else network.dtype
        parts = [(shape.head_width, integers), (1, network.dtype)] * 2
        size = capacity.tokens + SPARE, shape.key_heads
        self._layers = [
            KeyValues(*(torch.empty(*size, width, dtype=dtype, device=network.device) for width, dtype in parts))
            for _ in range(shape.layers)
        ]

    def attention(self, places_N: Tensor, read: Reader) -> QuantizedAttention:
        """Attention that stores each token at its place. `read` gets the queries, the new entries and the cache."""

        def attend(layer: int, queries: Pair, new: KeyValues, spec: AttentionSpec) -> Tensor:
            for stored, part in zip(self._layers[layer], new, strict=True):
                stored.index_copy_(0, places_N, part)
            return read(queries, new, self._layers[layer], spec)

        return QuantizedAttention(attend, self._network.narrow)

    def prefill(self, pack: Pack, starts: Integers) -> None:
        """Store the pack's segments, which are prefixes, each from its start."""
        network = self._network
        packed = PackedAttention(pack.segments, network.narrow, network.device)
        arrays = pack.tokens, pack.positions, runs(starts, pack.segments.length)
        tokens_N, positions_N, places_N = (torch.from_numpy(array).to(network.device) for array in arrays)
        attend = self.attention(places_N, lambda q, new, _, spec: packed.forward(q, new, spec)[0])
        network.hidden(tokens_N, positions_N, attend)
