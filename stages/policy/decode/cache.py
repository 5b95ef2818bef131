"""Keys and values for decoding: a prefix is stored once, however many sequences continue it.

Shapes as in `network`.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.decode.capacity import CacheCapacity
from rshd.stages.policy.decode.states import States
from rshd.stages.policy.model.network import Network, QuantizedAttention
from rshd.stages.policy.model.recurrence import Recur

# Places at the end of the cache, for the padding of as many steps of fixed size.
SPARE = 16

Reader = Callable[[Pair, KeyValues, AttentionSpec], Sequence[Tensor]]


class KVCache:
    """Attention reads only places that were written, so none is cleared, and unused memory stays untouched."""

    def __init__(self, network: Network, capacity: CacheCapacity) -> None:
        self._network, self.spare = network, capacity.tokens
        self._layers: dict[int, KeyValues] = {}
        self.states = States(capacity)

    def attention(self, places_N: Tensor, read: Reader, recur: Recur, prefixes_N: Tensor) -> QuantizedAttention:
        """Attention that stores each token at its place. `read` gets the queries and the layer's cache."""

        def attend(layer: int, queries: Pair, new: KeyValues, spec: AttentionSpec) -> Tensor:
            if layer not in self._layers:
                self._layers[layer] = KeyValues(*(one.new_empty(self.spare + SPARE, *one.shape[1:]) for one in new))
            for stored, part in zip(self._layers[layer], new, strict=True):
                stored.index_copy_(0, places_N, part)
            return read(queries, self._layers[layer], spec)[0]

        return QuantizedAttention(attend, self._network.narrow, recur, prefixes_N)
