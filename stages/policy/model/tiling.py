"""Which tiles of keys each token attends to. Tile t holds the keys at the 64 positions from 64 t.

Segments are cut into spans of up to 64 tokens, which go side by side through their own tiles. Those with the most
tiles come first, so the spans that are still at work are always the first ones.

Shapes: S spans, K key heads, R rows (a span's queries of a key head, head after head), C keys of a tile.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import TILE
from rshd.stages.policy.model.packing import Integers, Segments, runs


class Spans(NamedTuple):
    first: Integers
    """The first token's place among the queries."""
    size: Integers
    position: Integers
    """The first token's."""
    segments: Segments
    """Each span's own, in the places of the stored keys."""


class Tile(NamedTuple):
    """Of the spans that are still at work."""

    rows_SKR: Tensor
    """Places among all queries' heads. A short span repeats its last token, at position -1."""
    row_positions_SR: Tensor
    keys_SKC: Tensor
    """Places among all stored tokens' heads."""
    key_positions_SC: Tensor


class Tiling(NamedTuple):
    tiles: list[Tile]
    back_NH: Tensor
    """The place of each query's head among all rows."""


def spans_of(segments: Segments) -> Spans:
    """The queries lie end to end, in the order of the segments."""
    counts = -(-segments.length // TILE)
    own = Segments(*(np.repeat(column, counts) for column in segments))
    offset = runs(np.zeros_like(counts), counts) * TILE
    size = np.minimum(TILE, own.length - offset)
    return Spans(size.cumsum() - size, size, own.prefix_length + offset, own)


class Tiler:
    """With `whole`, tiles and spans of more than one token have their full size, so that compiled code meets few."""

    def __init__(
        self, spans: Spans, device: torch.device, window: int | None, heads: int, key_heads: int, whole: bool
    ) -> None:
        self._spans, self._device, self._heads, self._key_heads, self.whole = spans, device, heads, key_heads, whole
        self._end = end = spans.position + spans.size
        self._begin = np.maximum(spans.position + 1 - window, 0) // TILE * TILE if window else np.zeros_like(end)
        self.counts = -(-(end - self._begin) // TILE)
        """Of each span's tiles."""
        longest = int(spans.size.max())
        self._within = np.arange(TILE if whole and longest > 1 else longest)

    def _places(self, tokens: Integers, count: int) -> Tensor:
        return torch.from_numpy(tokens[:, None] * count + np.arange(count)[:, None]).to(self._device)

    def _floats(self, positions: Integers) -> Tensor:
        """A CPU compares these faster than int64."""
        return torch.from_numpy(positions.astype(np.float32)).to(self._device)

    def tile(self, chosen: Integers, numbers: Integers | int) -> Tile:
        """Each chosen span's tile of that number. Hidden keys change no bit, so it may be one past the span's last."""
        spans, within, chosen = self._spans, self._within, chosen[:, None]
        (start, _, prefix_start, prefix), size, end = spans.segments, spans.size[chosen], self._end[chosen]
        rows = self._places(spans.first[chosen] + np.minimum(within, size - 1), self._heads)
        asking = np.tile(np.where(within < size, spans.position[chosen] + within, -1), self._heads // self._key_heads)
        first = self._begin[chosen] + np.reshape(numbers, (-1, 1)) * TILE
        positions = first + np.arange(TILE if self.whole else min(TILE, (end - first).max()))
        stored = np.minimum(positions, end - 1)
        tokens = np.where(stored < prefix[chosen], prefix_start[chosen], start[chosen] - prefix[chosen]) + stored
        return Tile(
            rows.view(len(chosen), self._key_heads, -1).detach(),
            self._floats(asking),
            self._places(tokens, self._key_heads),
            self._floats(positions),
        )

    def side_by_side(self) -> Tiling:
        order, heads, rows = np.argsort(-self.counts, kind="stable"), self._heads, len(self._within)
        # A second span spares a compilation.
        busy = (max(2, np.count_nonzero(self.counts > number)) for number in range(self.counts.max()))
        tiles = [self.tile(order[:count], number) for number, count in enumerate(busy)]
        back = runs(np.argsort(order) * heads * rows, self._spans.size)[:, None] + np.arange(heads) * rows
        return Tiling(tiles, torch.from_numpy(back).to(self._device))
