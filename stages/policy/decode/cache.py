"""Keys and values for decoding: a prefix is stored once, however many sequences continue it.

Shapes as in `network`.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.decode.capacity import CacheCapacity
from rshd.stages.policy.decode.states import States
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.network import Network, QuantizedAttention
from rshd.stages.policy.model.packing import Integers, Pack, runs
from rshd.stages.policy.model.recurrence import Recur

# Places at the end of the cache, for the padding of as many steps of fixed size.
SPARE = 16

Reader = Callable[[Pair, KeyValues, KeyValues, AttentionSpec], Tensor]


class KVCache:
    """Attention reads only places that were written, so none is cleared, and unused memory stays untouched."""

    def __init__(self, network: Network, capacity: CacheCapacity) -> None:
        self._network, self.spare = network, capacity.tokens
        self._layers: dict[int, KeyValues] = {}
        self.states = States(capacity)

    def attention(self, places_N: Tensor, read: Reader, recur: Recur, prefixes_N: Tensor) -> QuantizedAttention:
        """Attention that stores each token at its place. `read` gets the queries, the new entries and the cache."""

        def attend(layer: int, queries: Pair, new: KeyValues, spec: AttentionSpec) -> Tensor:
            if layer not in self._layers:
                self._layers[layer] = KeyValues(*(one.new_empty(self.spare + SPARE, *one.shape[1:]) for one in new))
            for stored, part in zip(self._layers[layer], new, strict=True):
                stored.index_copy_(0, places_N, part)
            return read(queries, new, self._layers[layer], spec)

        return QuantizedAttention(attend, self._network.narrow, recur, prefixes_N)

    def prefill(self, pack: Pack, starts: Integers) -> None:
        """Store the pack's segments, which are prefixes, each from its start."""
        network = self._network
        packed = PackedAttention(pack.segments, network.narrow, network.device)
        lengths = pack.segments.length
        arrays = pack.tokens, pack.positions, lengths.repeat(lengths), runs(starts, lengths)
        tokens_N, positions_N, prefixes_N, places_N = (torch.from_numpy(array).to(network.device) for array in arrays)
        recur = partial(self.states.prefill, starts, lengths)
        attend = self.attention(places_N, lambda q, new, _, spec: packed.forward(q, new, spec)[0], recur, prefixes_N)
        network.hidden(tokens_N, positions_N, attend)
