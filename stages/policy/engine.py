"""The policy: sampling, scoring and examining over any network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.noise import judge, signed
from rshd.stages.policy.decode.cache import KVCache
from rshd.stages.policy.decode.sampler import Decoding
from rshd.stages.policy.decode.stepper import Stepper
from rshd.stages.policy.interface import Completion, Evidence, Pair, Request
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.network import Mode, Network, tempered
from rshd.stages.policy.model.packing import Integers, batches, pack, runs

# A token of the budget buys this many logits at a time.
_LOGITS_PER_TOKEN = {"cpu": 4096, "cuda": 32768}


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

    def within(self, budget: int) -> "Engine":
        return replace(self, budget=budget)

    def reset(self, seed: int) -> None:
        self.network.reset(seed)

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

    @torch.inference_mode()
    def _decode(self, requests: Sequence[Request]) -> list[Completion]:
        decoding = Decoding(self.network, requests, self.stop_ids, self.budget)
        return decoding.run(self.stepper(self.network, decoding.cache, self.temperature))

    def score(self, pairs: Sequence[Pair]) -> Iterator[dict[int, Tensor]]:
        for done in self._passes(pairs):
            size = self._chunk
            several = len(done.targets_N) > size
            chunks = zip(done.hidden_NM.split(size), done.targets_N.split(size), strict=True)
            logprobs_N = torch.cat([(self._lean if several else self._logprobs)(*chunk) for chunk in chunks])
            yield dict(zip(done.members, logprobs_N.split(done.lengths), strict=True))

    @torch.no_grad()
    def examine(self, pairs: Sequence[Pair], keys: Sequence[int]) -> list[Evidence]:
        found = [Evidence((), (), ())] * len(pairs)
        for done in self._passes(pairs):
            if not len(done.targets_N):
                continue
            lengths = np.array(done.lengths)
            keys_N = self._tensor(np.repeat([signed(keys[member]) for member in done.members], lengths))
            positions_N = self._tensor(runs(np.zeros_like(lengths), lengths))
            columns = (whole.split(self._chunk) for whole in (done.hidden_NM, keys_N, positions_N, done.targets_N))
            verdicts = [
                judge(tempered(self.network, hidden_NM, self.temperature), *rest)
                for hidden_NM, *rest in zip(*columns, strict=True)
            ]
            for member, part in zip(done.members, torch.cat(verdicts, 1).cpu().split(done.lengths, 1), strict=True):
                found[member] = Evidence(*map(tuple, part.tolist()))
        return found

    @property
    def _chunk(self) -> int:
        return max(16, self.budget * _LOGITS_PER_TOKEN[self.network.device.type] // self.network.shape.vocabulary)

    def _tensor(self, values: Integers) -> Tensor:
        return torch.from_numpy(values).to(self.network.device)

    def _passes(self, pairs: Sequence[Pair]) -> Iterator[_Pass]:
        if pairs:
            longest = max(len(pair.prompt) + len(pair.response) for pair in pairs)
            self._check({part for pair in pairs for part in (pair.prompt, pair.response)}, longest - 1)
            self.network.refresh()
        for batch in batches(pairs, self.budget):
            if not batch[-1].prompt:
                raise Refused("a prompt holds no token, so nothing predicts its response; give it some text")
            members = [member for group in batch for member in group.members]
            responses = [pairs[member].response for member in members]
            packed = pack(batch, pairs)
            if not len(packed.outputs):
                # Empty responses only: any one token gives an empty result of the right type and graph.
                lone = Pair(batch[0].prompt[:1], batch[0].prompt[:1])
                packed = pack(next(batches([lone], 1)), [lone])
            targets = np.fromiter(chain.from_iterable(responses), np.int64)
            attend = PackedAttention(packed.segments, self.network.device)
            mode = Mode.RECOMPUTE if len(packed.tokens) > self.budget and torch.is_grad_enabled() else Mode.PLAIN
            hidden = self.network.hidden(self._tensor(packed.tokens), self._tensor(packed.positions), attend, mode)
            hidden = hidden.index_select(0, self._tensor(packed.outputs[: len(targets)]))
            yield _Pass(members, [len(response) for response in responses], hidden, self._tensor(targets))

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

    def _logprobs(self, hidden_NM: Tensor, targets_N: Tensor) -> Tensor:
        logits_NV = tempered(self.network, hidden_NM, self.temperature)
        return -torch.nn.functional.cross_entropy(logits_NV, targets_N, reduction="none")

    def _lean(self, hidden_NM: Tensor, targets_N: Tensor) -> Tensor:
        """Log-probabilities whose backward pass does not need the logits to be kept."""
        if not hidden_NM.requires_grad:
            return self._logprobs(hidden_NM, targets_N)
        if self.network.trains_head:
            recomputed: Tensor = checkpoint(self._logprobs, hidden_NM, targets_N, use_reentrant=False)
            return recomputed
        # Each log-probability depends on one hidden state, so the gradient of their sum is every gradient.
        leaf = hidden_NM.detach().requires_grad_()
        logprobs_N = self._logprobs(leaf, targets_N)
        (gradients_NM,) = torch.autograd.grad(logprobs_N.sum(), leaf)
        return logprobs_N.detach() + ((hidden_NM - leaf.detach()) * gradients_NM).sum(1, dtype=logprobs_N.dtype)
