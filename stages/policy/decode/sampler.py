"""The decode loop: admit prompts while there is room, step, drop finished sequences, refill.

The schedule follows from the requests and the budget alone, so equal calls give equal bits.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from rshd.schemas.errors import Refused
from rshd.schemas.records import Finish
from rshd.stages.policy.arithmetic.noise import signed
from rshd.stages.policy.decode.cache import CacheCapacity, KVCache
from rshd.stages.policy.decode.stepper import Field, Stepper
from rshd.stages.policy.interface import Completion, Pair, Request
from rshd.stages.policy.model.network import Network
from rshd.stages.policy.model.packing import PromptGroup, batches, pack, prompt_groups


def plan(
    requests: Sequence[Request], cache_tokens: int, most_sequences: int
) -> tuple[CacheCapacity, deque[PromptGroup]]:
    """The cache's size, which holds at least one sequence, and the queue of prompt_groups that each fit it."""
    whole = prompt_groups([request.prompt for request in requests])
    if not whole[-1].prompt:
        raise Refused("a prompt holds no token, so there is nothing to continue; give it some text")
    prefix = max(1, len(whole[0].prompt) - 1)
    length = max(request.max_tokens for request in requests)
    size = max(1, min(most_sequences, (cache_tokens - prefix) // length))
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
        if larger.tokens > cache_tokens or larger.sequences > most_sequences:
            break
        capacity = larger
    return capacity, queue


class Decoding:
    """The state of one call. Nothing outlives it."""

    def __init__(self, network: Network, requests: Sequence[Request], stop_ids: Sequence[int], budget: int) -> None:
        self._requests, self._budget = requests, budget
        self._capacity, self._queue = plan(requests, budget * network.shape.cache_ratio, budget)
        self.cache = KVCache(network, self._capacity)
        self._stops = np.isin(np.arange(network.shape.vocabulary), stop_ids)
        self._table = np.zeros((len(Field), 0), dtype=np.int64)
        self._prefix_lengths = np.zeros(0, dtype=np.int64)
        self._ids = np.zeros((len(requests), self._capacity.sequence_length), dtype=np.int32)
        self._logprobs = np.zeros(self._ids.shape, dtype=np.float32)
        self._lengths = np.zeros(len(requests), dtype=np.int64)

    def run(self, stepper: Stepper) -> list[Completion]:
        while self._queue or self._table.size:
            # Waiting for a quarter of the sequences lets one prefill serve several prompts.
            if self._queue and 4 * self._table.shape[1] <= 3 * self._capacity.sequences:
                self._admit()
            self._advance(stepper)
        return [
            Completion(
                tuple(ids[:length].tolist()),
                tuple(logprobs[:length].tolist()),
                Finish.STOP if self._stops[ids[length - 1]] else Finish.LENGTH,
            )
            for ids, logprobs, length in zip(self._ids, self._logprobs, self._lengths.tolist(), strict=True)
        ]

    def _admit(self) -> None:
        first = len(self._prefix_lengths)
        free = self._capacity.sequences - self._table.shape[1]
        prompts: list[Pair] = []
        sequences: list[tuple[int, ...]] = []
        while (
            self._queue
            and first + len(prompts) < self._capacity.prefixes
            and len(sequences) + len(self._queue[0].members) <= free
        ):
            prompt, members = self._queue.popleft()
            for member in members:
                request = self._requests[member]
                state = first + len(prompts), len(prompt) - 1, 0, prompt[-1]
                sequences.append((*state, signed(request.key), member, request.max_tokens))
            prompts.append(Pair(prompt, ()))
        if not sequences:
            return
        # The queue's order is the batches' order, with empty prefixes last, so slots stay consecutive.
        for batch in batches(prompts, self._budget):
            prefixes = [PromptGroup(prompt, []) for prompt, members in batch for _ in members]
            if len(prefixes[0].prompt) > 1:
                self.cache.prefill(pack(prefixes, prompts), first)
            first += len(prefixes)
        self._prefix_lengths = np.append(self._prefix_lengths, [len(pair.prompt) - 1 for pair in prompts])
        self._table = np.concatenate([self._table, np.array(sequences, dtype=np.int64).T], 1)

    def _advance(self, stepper: Stepper) -> None:
        table = self._table
        tokens, logprobs = (tensor.numpy() for tensor in stepper.advance(table))
        if not np.isfinite(logprobs).all():
            raise Refused("the model's logits are not finite; lower optimizer.learning_rate or check the weights")
        steps = len(tokens)
        places = table[Field.REQUEST], table[Field.LENGTH] + np.arange(steps)[:, None]
        self._ids[places], self._logprobs[places] = tokens, logprobs
        stops = self._stops[tokens]
        stopped = stops.any(0)
        table[Field.LENGTH] += np.where(stopped, stops.argmax(0) + 1, steps)
        table[Field.TOKEN] = tokens[-1]
        self._lengths[table[Field.REQUEST]] = table[Field.LENGTH]
        live = np.flatnonzero(~stopped & (table[Field.LENGTH] < table[Field.LIMIT]))
        if len(live) < table.shape[1]:
            self._table = table = table.take(self.cache.sequences.close_gaps(live, table[Field.LENGTH]), 1)
            order = self.cache.prefixes.close_gaps(np.unique(table[Field.PREFIX]), self._prefix_lengths)
            renamed = np.zeros_like(self._prefix_lengths)
            renamed[order] = np.arange(len(order))
            table[Field.PREFIX], self._prefix_lengths = renamed[table[Field.PREFIX]], self._prefix_lengths[order]
