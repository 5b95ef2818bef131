"""One decoding step: a token in and a token out, for every live sequence."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.softmax import choose, entropies, logprobs
from rshd.stages.policy.decode.attention import StepAttention
from rshd.stages.policy.decode.cache import KVCache, Reader
from rshd.stages.policy.model.network import Mode, Network
from rshd.stages.policy.model.packing import Integers, Segments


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

    def step(self, table: Tensor, read: Reader) -> tuple[Tensor, Tensor]:
        places = table[Field.START] + table[Field.LENGTH]
        recur, prefixes = partial(self.cache.states.step, table[: Field.TOKEN]), table[Field.PREFIX_LENGTH]
        attend = self.cache.attention(places, read, recur, prefixes)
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
        device = self.network.device
        attention = StepAttention(Segments(*table[: Field.TOKEN]), self.network.narrow, device)
        tokens, scores = self.step(torch.from_numpy(table).to(device), attention.read)
        return tokens[None, :live].cpu(), scores[None, :live].cpu()
