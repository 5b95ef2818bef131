"""Attention of one token of each sequence. A tile then holds little work, so each call takes several.

Shapes as in `tiling`, with S sequences, P tiles of them all, and T turns in which a sequence takes its own.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import (
    AttentionSpec,
    KeyValues,
    Pair,
    Running,
    joined,
    tile_exponents,
    tile_terms,
)
from rshd.stages.policy.model.attention import SpanAttention, gathered
from rshd.stages.policy.model.packing import Segments
from rshd.stages.policy.model.tiling import Spans, Tile, Tiler

_TURNS = 4


class _Turns(NamedTuple):
    tiles: Tile
    """The last is hidden, and is taken by sequences that have none left."""
    tiles_ST: Tensor
    places_P: Tensor
    """Of each tile, in `tiles_ST`."""


def _turns(tiler: Tiler, device: torch.device) -> list[_Turns]:
    found, most = [], tiler.counts.max()
    for first in range(0, most, _TURNS):
        taken = first + np.arange(_TURNS if tiler.whole else min(_TURNS, most - first)) < tiler.counts[:, None]
        sequences, turns = taken.nonzero()
        table = np.where(taken, taken.cumsum().reshape(taken.shape) - 1, len(turns))
        tiles = tiler.tile(np.append(sequences, 0), np.append(first + turns, most))
        found.append(
            _Turns(tiles, *(torch.from_numpy(one).to(device) for one in (table, np.append(np.flatnonzero(taken), 0))))
        )
    return found


@route.fused_by_shape
def _attend(
    queries: Pair, stored: KeyValues, spec: AttentionSpec, narrow: bool, turns: _Turns, running: Running
) -> tuple[Running, Tensor]:
    """The running sums, and the result so far. Compiled code reads keys and values where they lie in the cache."""
    tiles, order = turns.tiles, turns.tiles_ST.unbind(1)
    found, positions = gathered(tiles.keys_SKC, stored), (tiles.row_positions_SR, tiles.key_positions_SC)
    exponents, tops = tile_exponents(gathered(tiles.rows_SKR, queries), found[:2], positions, spec, narrow)
    peaks = list(accumulate((tops.index_select(0, own) for own in order), torch.maximum, initial=running[2]))[1:]
    own_peaks = route.once(torch.stack(peaks, 1).flatten(0, 1).index_select(0, turns.places_P))
    mixed, masses, _ = tile_terms(exponents, own_peaks, found[2:], narrow)
    for own, peak in zip(order, peaks, strict=True):
        running = joined(running, (mixed.index_select(0, own), masses.index_select(0, own), peak))
    return running, (running[0] / running[1]).flatten(1, 2)


class StepAttention(SpanAttention):
    def __init__(self, segments: Segments, narrow: bool, device: torch.device) -> None:
        """Each token follows its segment."""
        count = len(segments.start)
        spans = Spans(np.arange(count), np.ones(count, np.int64), segments.prefix_length + segments.length, segments)
        super().__init__(spans, narrow, device)
        self._turns = cache(lambda *settings: _turns(Tiler(spans, device, *settings), device))

    def read(self, queries: Pair, stored: KeyValues, spec: AttentionSpec) -> Sequence[Tensor]:
        if self._takes_kernel(stored):
            return self.forward(queries, stored, spec)
        (count, heads, width), key_heads = queries[0].shape, stored.keys.shape[1]
        running = self._start((count, key_heads, heads // key_heads), width, queries[1].dtype)
        for turns in self._turns(spec.window, heads, key_heads, route.current.compiled):
            running, out = _attend(queries, stored, spec, self.narrow, turns, running)
        return [out]
