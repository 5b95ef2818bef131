"""Lay sequences end to end without padding, with each distinct prompt once.

A prefix is a prompt without its last token. A suffix is that last token and a response without its
last token, so a suffix's outputs predict exactly the response.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rshd.stages.policy.interface import Pair

Integers = NDArray[np.int64]


class PromptGroup(NamedTuple):
    prompt: tuple[int, ...]
    members: list[int]


class Segments(NamedTuple):
    """Runs of tokens, each a prefix or a suffix. Each attends to its prefix, if any, and to itself."""

    start: Integers
    length: Integers
    prefix_start: Integers
    prefix_length: Integers


@dataclass(frozen=True)
class Pack:
    tokens: Integers
    segments: Segments
    """They cover the tokens in order."""
    outputs: Integers
    """Where the tokens that predict the responses lie."""

    @property
    def positions(self) -> Integers:
        return runs(self.segments.prefix_length, self.segments.length)


def runs(starts: Integers, lengths: Integers) -> Integers:
    """The ranges from each start, of each length, joined."""
    joined: Integers = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return joined


def common_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Of the tokens with which both begin."""
    return sum(takewhile(bool, map(eq, one, other)))


def prompt_groups(prompts: Sequence[tuple[int, ...]]) -> list[PromptGroup]:
    """Indices by prompt, longest prompt first, so that neighbours are of similar length."""
    members: dict[tuple[int, ...], list[int]] = {}
    for index, prompt in enumerate(prompts):
        members.setdefault(prompt, []).append(index)
    return sorted(map(PromptGroup._make, members.items()), key=lambda group: -len(group.prompt))


def batches(pairs: Sequence[Pair], limit: int) -> Iterator[list[PromptGroup]]:
    """Each holds at most `limit` tokens, or else one sequence."""
    batch: list[PromptGroup] = []
    used = 0
    for prompt, members in prompt_groups([pair.prompt for pair in pairs]):
        prefix = len(prompt) - 1
        for member in members:
            suffix = len(pairs[member].response)
            if batch and used + suffix + prefix * (batch[-1].prompt is not prompt) > limit:
                yield batch
                batch, used = [], 0
            if not batch or batch[-1].prompt is not prompt:
                batch.append(PromptGroup(prompt, []))
                used += prefix
            batch[-1].members.append(member)
            used += suffix
    if batch:
        yield batch


def pack(batch: Sequence[PromptGroup], pairs: Sequence[Pair]) -> Pack:
    tokens: list[int] = []
    segments = []
    suffixes = []
    for prompt, members in batch:
        start, prefix = len(tokens), len(prompt) - 1
        tokens += prompt[:-1]
        segments.append((start, prefix, 0, 0))
        for member in members:
            if response := pairs[member].response:
                suffixes.append((len(tokens), len(response)))
                segments.append((*suffixes[-1], start, prefix))
                tokens += (prompt[-1], *response[:-1])
    table = np.array(segments, dtype=np.int64)
    return Pack(
        tokens=np.array(tokens, dtype=np.int64),
        segments=Segments(*table[table[:, 1] > 0].T),
        outputs=runs(*np.array(suffixes, dtype=np.int64).reshape(-1, 2).T),
    )
