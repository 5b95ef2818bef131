"""The decode loop: admit prompts while there is room, step, drop finished sequences, refill."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from rshd.schemas.errors import Refused
from rshd.schemas.records import Finish
from rshd.stages.meter import Meter
from rshd.stages.policy.arithmetic.noise import signed
from rshd.stages.policy.decode.cache import KVCache
from rshd.stages.policy.decode.capacity import CacheCapacity
from rshd.stages.policy.decode.prefill import prefill, prefill_passes
from rshd.stages.policy.decode.stepper import Field, Stepper
from rshd.stages.policy.interface import Completion, Request
from rshd.stages.policy.model.network import Network
from rshd.stages.policy.model.packing import PromptGroup, prompt_groups


def plan(
    requests: Sequence[Request], cache_tokens: int, most_sequences: int, state_tokens: int = 0
) -> tuple[CacheCapacity, deque[PromptGroup]]:
    """The cache's size, which holds at least one sequence, and the queue of groups that each fit it.

    Each prefix and each sequence also takes the memory of `state_tokens`.
    """
    whole = prompt_groups([request.prompt for request in requests])
    if not whole[-1].prompt:
        raise Refused("a prompt holds no token, so there is nothing to continue; give it some text")
    prefix = max(1, len(whole[0].prompt) - 1)
    length = max(request.max_tokens for request in requests)
    size = max(1, min(most_sequences, (cache_tokens - prefix - state_tokens) // (length + state_tokens)))
    queue = deque(
        PromptGroup(prompt, members[start : start + size])
        for prompt, members in whole
        for start in range(0, len(members), size)
    )
    capacity = CacheCapacity(1, prefix, max(len(group.members) for group in queue), length)
    sequences = 0
    for prefixes, group in enumerate(queue, 1):
        sequences += len(group.members)
        larger = CacheCapacity(prefixes, prefix, max(sequences, capacity.sequences), length)
        if (
            larger.tokens + state_tokens * (prefixes + larger.sequences) > cache_tokens
            or larger.sequences > most_sequences
        ):
            break
        capacity = larger
    return capacity, queue


class Decoding:
    """The state of one call. Nothing outlives it."""

    def __init__(self, network: Network, requests: Sequence[Request], stop_ids: Sequence[int], budget: int) -> None:
        self._network, self._requests, self._budget = network, requests, budget
        self._capacity, self._queue = plan(
            requests, budget * network.shape.cache_ratio, budget, network.shape.state_tokens
        )
        self.cache = KVCache(network, self._capacity)
        self._stops = np.isin(np.arange(network.shape.vocabulary), stop_ids)
        self._table = np.zeros((len(Field), 0), dtype=np.int64)
        self._ids = np.zeros((len(requests), self._capacity.sequence_length), dtype=np.int32)
        self._scores = np.zeros((*self._ids.shape, 2), dtype=np.float32)
        self._lengths = np.zeros(len(requests), dtype=np.int64)
        prompts = sum(len(group.prompt) - 1 for group in self._queue)
        self._meter = Meter("tokens read or sampled", prompts + sum(request.max_tokens for request in requests))

    def run(self, stepper: Stepper) -> list[Completion]:
        while self._queue or self._table.size:
            # Waiting for a quarter of the sequences lets one prefill serve several prompts.
            if self._queue and 4 * self._table.shape[1] <= 3 * self._capacity.sequences:
                self._admit()
            self._advance(stepper)
        return [
            Completion(
                tuple(ids[:length].tolist()),
                tuple(scores[:length, 0].tolist()),
                Finish.STOP if self._stops[ids[length - 1]] else Finish.LENGTH,
                math.fsum(scores[:length, 1].tolist()),
            )
            for ids, scores, length in zip(self._ids, self._scores, self._lengths.tolist(), strict=True)
        ]

    def _admit(self) -> None:
        prefixes = np.setdiff1d(self._capacity.prefix_starts, self._table[Field.PREFIX_START]).tolist()
        starts = deque(np.setdiff1d(self._capacity.sequence_starts, self._table[Field.START]).tolist())
        prompts: list[tuple[int, ...]] = []
        admitted: list[tuple[int, ...]] = []
        while self._queue and len(prompts) < len(prefixes) and len(self._queue[0].members) <= len(starts):
            prompt, members = self._queue.popleft()
            for member in members:
                request = self._requests[member]
                state = starts.popleft(), 0, prefixes[len(prompts)], len(prompt) - 1, prompt[-1]
                admitted.append((*state, signed(request.key), member, request.max_tokens))
            prompts.append(prompt)
        if not admitted:
            return
        # A prompt whose sequences do not fit the cache at once is queued, and stored, more than once.
        stored = [(prompt[:-1], place) for prompt, place in zip(prompts, prefixes, strict=False) if len(prompt) > 1]
        for batch in prefill_passes(stored, self._budget, self._network.shape.shares_beginnings):
            prefill(self._network, self.cache, batch)
            self._meter.advance(sum(len(prefix.tokens) for prefix in batch))
        self._table = np.concatenate([self._table, np.array(admitted, dtype=np.int64).T], 1)

    def _advance(self, stepper: Stepper) -> None:
        table = self._table
        tokens, scores = (tensor.numpy() for tensor in stepper.advance(table))
        if not np.isfinite(scores).all():
            raise Refused("the model's logits are not finite; lower optimizer.learning_rate or check the weights")
        steps = len(tokens)
        places = table[Field.REQUEST], table[Field.LENGTH] + np.arange(steps)[:, None]
        self._ids[places], self._scores[places] = tokens, scores
        stops = self._stops[tokens]
        stopped = stops.any(0)
        table[Field.LENGTH] += (taken := np.where(stopped, stops.argmax(0) + 1, steps))
        self._meter.advance(int(taken.sum()), int((table[Field.LIMIT] - table[Field.LENGTH])[stopped].sum()))
        table[Field.TOKEN] = tokens[-1]
        self._lengths[table[Field.REQUEST]] = table[Field.LENGTH]
        self._table = table.compress(~stopped & (table[Field.LENGTH] < table[Field.LIMIT]), 1)
