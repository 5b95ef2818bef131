"""The policy: sampling, scoring and examining over any network."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from rshd.schemas.errors import Refused
from rshd.stages.meter import Meter
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.noise import signed
from rshd.stages.policy.arithmetic.softmax import Softmax, choose, entropies
from rshd.stages.policy.decode.cache import KVCache
from rshd.stages.policy.decode.sampler import Decoding
from rshd.stages.policy.decode.stepper import Stepper
from rshd.stages.policy.interface import ALL, Completion, Evidence, Pair, Request, Share
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.head import CHUNK
from rshd.stages.policy.model.network import Mode, Network
from rshd.stages.policy.model.packing import Integers, PromptGroup, batches, pack, runs

# The tokens that share a product in a weight's gradient. This is part of the arithmetic, so no budget changes it.
PACK = 1024


@dataclass(frozen=True)
class _Pass:
    members: list[int]
    lengths: list[int]
    hidden_NM: Tensor
    targets_N: Tensor


@dataclass(frozen=True)
class Engine:
    network: Network
    temperature: float
    stop_ids: tuple[int, ...]
    budget: int
    stepper: Callable[[Network, KVCache, float], Stepper] = Stepper

    @property
    def parameters(self) -> dict[str, Tensor]:
        return self.network.parameters

    @property
    def gradient(self) -> GradientSum:
        return self.network.gradient

    def reset(self, seed: int) -> None:
        self.network.reset(seed)

    @torch.no_grad()
    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        if not requests:
            return []
        longest = max(len(request.prompt) + request.max_tokens for request in requests)
        self._check({request.prompt for request in requests}, longest - 1)
        self.network.refresh()
        # The cache and a training pass each want most of a GPU, in blocks that the other cannot use.
        torch.cuda.empty_cache()
        completions = self._decode(requests)
        torch.cuda.empty_cache()
        return completions

    def _decode(self, requests: Sequence[Request]) -> list[Completion]:
        decoding = Decoding(self.network, requests, self.stop_ids, self.budget)
        return decoding.run(self.stepper(self.network, decoding.cache, self.temperature))

    def score(self, pairs: Sequence[Pair], share: Share = ALL) -> Iterator[dict[int, Tensor]]:
        for done in self._passes(pairs, share):
            logprobs_N = self.network.head.score(done.hidden_NM, done.targets_N, self.temperature)
            yield dict(zip(done.members, logprobs_N.split(done.lengths), strict=True))

    def examine(
        self, pairs: Sequence[Pair], keys: Sequence[int], weights: Sequence[Sequence[float]] | None = None
    ) -> list[Evidence]:
        evidence: dict[int, Evidence] = {}
        with torch.set_grad_enabled(weights is not None):
            for done in self._passes(pairs, ALL):
                logprobs_N, found = self._evidence(done, keys)
                evidence |= dict(zip(done.members, found, strict=True))
                if weights is not None:
                    own = (zip(weights[one], pairs[one].response, strict=True) for one in done.members)
                    torch.autograd.backward(logprobs_N, logprobs_N.new_tensor([one for one, _ in chain(*own)]))
        return [evidence[number] for number in range(len(pairs))]

    def _evidence(self, done: _Pass, keys: Sequence[int]) -> tuple[Tensor, list[Evidence]]:
        lengths, chosen, nats = np.array(done.lengths), list[int](), list[float]()
        keys_N = self._tensor(np.repeat([signed(keys[member]) for member in done.members], lengths))
        positions_N = self._tensor(runs(np.zeros_like(lengths), lengths))
        draws = zip(keys_N.split(CHUNK), positions_N.split(CHUNK), strict=True)

        def look(found: Softmax) -> None:
            chosen.extend(choose(found, *next(draws)).tolist())
            nats.extend(entropies(found).tolist())

        logprobs_N = self.network.head.score(done.hidden_NM, done.targets_N, self.temperature, look)
        scores, parts = logprobs_N.tolist(), map(slice, lengths.cumsum() - lengths, lengths.cumsum())
        return logprobs_N, [Evidence(tuple(chosen[own]), tuple(scores[own]), math.fsum(nats[own])) for own in parts]

    def _tensor(self, values: Integers) -> Tensor:
        return torch.from_numpy(values).to(self.network.device)

    def _passes(self, pairs: Sequence[Pair], share: Share) -> Iterator[_Pass]:
        if not pairs:
            return
        if not all(pair.prompt and pair.response for pair in pairs):
            raise Refused("a prompt or its response holds no token, so there is nothing to score; give it some text")
        longest = max(len(pair.prompt) + len(pair.response) for pair in pairs)
        self._check({part for pair in pairs for part in (pair.prompt, pair.response)}, longest - 1)
        self.network.refresh()
        limit = PACK if torch.is_grad_enabled() else self.budget
        own = list(islice(batches(pairs, limit), share.number, None, share.of))
        meter = Meter(
            "tokens scored", sum(len(pairs[one].response) for batch in own for _, members in batch for one in members)
        )
        for batch in own:
            yield (done := self._pass(batch, pairs))
            meter.advance(sum(done.lengths))

    def _pass(self, batch: Sequence[PromptGroup], pairs: Sequence[Pair]) -> _Pass:
        members, packed = [member for group in batch for member in group.members], pack(batch, pairs)
        responses = [pairs[member].response for member in members]
        attend = PackedAttention(packed.segments, self.network.narrow, self.network.device)
        mode = Mode.RECOMPUTE if len(packed.tokens) > self.budget and torch.is_grad_enabled() else Mode.PLAIN
        hidden = self.network.hidden(self._tensor(packed.tokens), self._tensor(packed.positions), attend, mode)
        targets = np.fromiter(chain.from_iterable(responses), np.int64)
        # No place is taken twice, so the backward pass of this only copies.
        outputs_NM = hidden.index_select(0, self._tensor(packed.outputs))
        return _Pass(members, [len(response) for response in responses], outputs_NM, self._tensor(targets))

    def _check(self, sequences: Iterable[tuple[int, ...]], positions: int) -> None:
        """An auditor's pairs come from a stranger, and on a GPU a bad index ends the process."""
        shape = self.network.shape
        tokens = set(chain.from_iterable(sequences))
        if unknown := [token for token in tokens if not 0 <= token < shape.vocabulary]:
            raise Refused(
                f"token {unknown[0]} is not among the model's {shape.vocabulary}; "
                "use the model that goes with the tokenizer"
            )
        if shape.positions and positions > shape.positions:
            raise Refused(f"a sequence is longer than the model's {shape.positions} positions; shorten it")
