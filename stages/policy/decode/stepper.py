"""One decoding step: a token in and a token out, for every live sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.arithmetic.softmax import choose, entropies, logprobs
from rshd.stages.policy.decode.cache import KVCache
from rshd.stages.policy.model.attention import SpanAttention
from rshd.stages.policy.model.network import Mode, Network
from rshd.stages.policy.model.packing import Integers, Segments
from rshd.stages.policy.model.tiling import Spans


class Field(IntEnum):
    """The lines of the table of live sequences. The first four are those of `Segments`, in the cache's places."""

    START = 0
    LENGTH = 1
    """Tokens sampled so far, which is also the number cached."""
    PREFIX_START = 2
    PREFIX_LENGTH = 3
    TOKEN = 4
    """The next input."""
    KEY = 5
    REQUEST = 6
    LIMIT = 7


@dataclass
class Stepper:
    network: Network
    cache: KVCache
    temperature: float

    def step(
        self, table: Tensor, read: Callable[[Pair, KeyValues, AttentionSpec], Sequence[Tensor]]
    ) -> tuple[Tensor, Tensor]:
        places = table[Field.START] + table[Field.LENGTH]
        recur, prefixes = partial(self.cache.states.step, table[: Field.TOKEN]), table[Field.PREFIX_LENGTH]
        attend = self.cache.attention(places, lambda q, _, stored, spec: read(q, stored, spec)[0], recur, prefixes)
        positions, mode = (
            prefixes + table[Field.LENGTH],
            Mode.COMPILED if route.current.compiled else Mode.PLAIN,
        )
        hidden = self.network.hidden(table[Field.TOKEN], positions, attend, mode)
        found = self.network.head.softmax(hidden, self.temperature)
        tokens = choose(found, table[Field.KEY], table[Field.LENGTH])
        return tokens, torch.stack([logprobs(found, tokens), entropies(found)], 1)

    def advance(self, table: Integers) -> tuple[Tensor, Tensor]:
        """Tokens, and the log-prob and entropy of each, on the CPU by step and sequence. None passes its limit."""
        live = table.shape[1]
        if live == 1 and route.current.compiled:
            # A size of 1 would be compiled anew. The twin stores the same keys in the same place.
            table = table.repeat(2, 1)
        segments, count, device = Segments(*table[: Field.TOKEN]), table.shape[1], self.network.device
        spans = Spans(np.arange(count), np.ones(count, np.int64), segments.prefix_length + segments.length, segments)
        attention = SpanAttention(spans, self.network.narrow, device)
        tokens, scores = self.step(torch.from_numpy(table).to(device), attention.forward)
        return tokens[None, :live].cpu(), scores[None, :live].cpu()
