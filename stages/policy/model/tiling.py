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
    counts = -(-segments.length // TILE)
    own = Segments(*(np.repeat(column, counts) for column in segments))
    offset = runs(np.zeros_like(counts), counts) * TILE
    return Spans(own.start + offset, np.minimum(TILE, own.length - offset), own.prefix_length + offset, own)


def tiling(spans: Spans, device: torch.device, window: int | None, heads: int, key_heads: int, whole: bool) -> Tiling:
    """With `whole`, tiles and spans of more than one token have their full size, so that compiled code meets few."""

    def places(tokens: Integers, count: int) -> Tensor:
        return torch.from_numpy(tokens[:, None] * count + np.arange(count)[:, None]).to(device)

    def floats(positions: Integers) -> Tensor:
        """A CPU compares these faster than int64."""
        return torch.from_numpy(positions.astype(np.float32)).to(device)

    start, _, prefix_start, prefix = spans.segments
    end = spans.position + spans.size
    begin = np.maximum(spans.position + 1 - window, 0) // TILE * TILE if window else np.zeros_like(end)
    counts = -(-(end - begin) // TILE)
    order = np.argsort(-counts, kind="stable")
    longest = int(spans.size.max())
    within, size = np.arange(TILE if whole and longest > 1 else longest), spans.size[order, None]
    rows = places(spans.first[order, None] + np.minimum(within, size - 1), heads).view(len(order), key_heads, -1)
    asking = floats(np.tile(np.where(within < size, spans.position[order, None] + within, -1), heads // key_heads))
    tiles = []
    for number in range(counts.max()):
        # Hidden keys change no bit. So a tile can end early, and can have a second span, which spares a compilation.
        busy = order[: max(2, np.count_nonzero(counts > number)), None]
        first = begin[busy] + number * TILE
        positions = first + np.arange(TILE if whole else min(TILE, (end[busy] - first).max()))
        stored = np.minimum(positions, end[busy] - 1)
        tokens = np.where(stored < prefix[busy], prefix_start[busy], start[busy] - prefix[busy]) + stored
        rows, asking = rows[: len(busy)].detach(), asking[: len(busy)].detach()
        tiles.append(Tile(rows, asking, places(tokens, key_heads), floats(positions)))
    back = runs(np.argsort(order) * heads * len(within), spans.size)[:, None] + np.arange(heads) * len(within)
    return Tiling(tiles, torch.from_numpy(back).to(device))
