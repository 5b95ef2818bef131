"""Store prefixes in the cache. Tokens with which several begin are computed once, and their entries are copied."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.decode.cache import KVCache
from rshd.stages.policy.model.attention import SpanAttention
from rshd.stages.policy.model.network import Mode, Network
from rshd.stages.policy.model.packing import Integers, Segments, common_length, runs
from rshd.stages.policy.model.tiling import spans_of


class Prefix(NamedTuple):
    tokens: tuple[int, ...]
    start: int
    """Its place in the cache."""
    sources: Integers
    """Where the entries of its first tokens are computed, for an earlier prefix."""


def prefill_passes(prefixes: Sequence[tuple[tuple[int, ...], int]], limit: int, share: bool) -> Iterator[list[Prefix]]:
    """From tokens and places. Each pass computes at most `limit` tokens, or else those of one prefix."""
    batch: list[Prefix] = []
    used, before, sources = 0, tuple[int, ...](), np.zeros(0, np.int64)
    for tokens, start in sorted(prefixes):
        shared = common_length(before, tokens[:-1]) if share else 0
        if batch and used + len(tokens) - shared > limit:
            yield batch
            batch, used = [], 0
        batch.append(Prefix(tokens, start, sources[:shared]))
        used, before = used + len(tokens) - shared, tokens
        sources = np.concatenate([sources[:shared], start + np.arange(shared, len(tokens))])
    if batch:
        yield batch


def prefill(network: Network, cache: KVCache, batch: Sequence[Prefix]) -> None:
    starts, lengths, shared = np.array([(one.start, len(one.tokens), len(one.sources)) for one in batch]).T
    new = lengths - shared
    arrays = (
        np.fromiter(chain.from_iterable(one.tokens[len(one.sources) :] for one in batch), np.int64),
        runs(shared, new),
        lengths.repeat(new),
        runs(starts + shared, new),
        np.concatenate([one.sources for one in batch]),
        runs(starts, shared),
    )
    tokens_N, positions_N, prefixes_N, places_N, sources, copies = (
        torch.from_numpy(array).to(network.device) for array in arrays
    )
    spans = spans_of(Segments(starts + shared, new, starts, shared))
    attention = SpanAttention(spans, network.narrow, network.device)

    def read(queries: Pair, stored: KeyValues, spec: AttentionSpec) -> Sequence[Tensor]:
        for part in stored:
            part.index_copy_(0, copies, part.index_select(0, sources))
        return attention.forward(queries, stored, spec)

    attend = cache.attention(places_N, read, partial(cache.states.prefill, starts, lengths), prefixes_N)
    # A GPU's compiled layers are tuned to the first size that they meet, which is to be that of decoding.
    whole_layers = route.current.compiled and tokens_N.is_cpu and len(tokens_N) > 1
    network.hidden(tokens_N, positions_N, attend, Mode.COMPILED if whole_layers else Mode.PLAIN)
