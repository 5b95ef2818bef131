"""One decoding step: a token in and a token out, for every live sequence."""

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.noise import choose
from rshd.stages.policy.decode.cache import KVCache, StepAttention
from rshd.stages.policy.model.network import Attend, Mode, Network, tempered
from rshd.stages.policy.model.packing import Integers


class Field(IntEnum):
    """The lines of the table of live sequences, in which a sequence's column is its slot in the cache."""

    PREFIX = 0
    PREFIX_LENGTH = 1
    LENGTH = 2
    """Tokens sampled so far, which is also the number cached."""
    TOKEN = 3
    """The next input."""
    KEY = 4
    REQUEST = 5
    LIMIT = 6


@dataclass
class Stepper:
    network: Network
    cache: KVCache
    temperature: float

    def step(self, table: Tensor, attend: Attend, mode: Mode) -> tuple[Tensor, Tensor]:
        positions = table[Field.PREFIX_LENGTH] + table[Field.LENGTH]
        hidden = self.network.hidden(table[Field.TOKEN], positions, attend, mode)
        logits = tempered(self.network, hidden, self.temperature)
        return choose(logits, table[Field.KEY], table[Field.LENGTH])

    def advance(self, table: Integers) -> tuple[Tensor, Tensor]:
        """Tokens and log-probabilities on the CPU, by step and sequence. No sequence passes its limit."""
        attend = StepAttention(self.cache, table[Field.PREFIX], table[Field.PREFIX_LENGTH], table[Field.LENGTH])
        tokens, logprobs = self.step(torch.from_numpy(table).to(self.network.device), attend, Mode.PLAIN)
        return tokens[None].cpu(), logprobs[None].float().cpu()
