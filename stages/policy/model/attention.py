"""Causal attention over segments, forward and backward. Decoding, prefill and training share the forward pass.

Shapes as in `network` and `tiling`.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import (
    KERNEL_WIDTH,
    LEAST_PEAK,
    AttentionSpec,
    KeyValues,
    Operand,
    Pair,
    attend_tile,
    attend_tile_backward,
    by_largest,
    quantize_heads,
)
from rshd.stages.policy.arithmetic.elementary import inverse, largest, total
from rshd.stages.policy.arithmetic.products import bfloat16_inside, by_length
from rshd.stages.policy.model.packing import Segments
from rshd.stages.policy.model.recurrence import PackedRecurrence
from rshd.stages.policy.model.tiling import Spans, Tile, Tiler, Tiling, spans_of


def gathered(places: Tensor, tensors: Sequence[Tensor]) -> Any:
    """The vectors along each tensor's last axis that lie at these places."""
    found = (torch.embedding(tensor.flatten(0, -2), places) for tensor in tensors)
    return tuple(route.once(one) if one.shape[-1] == 1 else one for one in found)


def before_tiles(device: torch.device, rows: Sequence[int], width: int, dtype: torch.dtype) -> Any:
    """The running sums before the first tile."""
    parts = (width, 0.0), (1, 0.0), (1, LEAST_PEAK)
    return tuple(torch.empty(0, dtype=dtype, device=device).new_full((*rows, size), value) for size, value in parts)


def _sweep(tiles: Sequence[Tile], running: Sequence[Tensor], add: Callable[[Tile, Any], Any]) -> Sequence[Tensor]:
    """Let `add` take the busy spans' running sums through each tile."""
    finished = []
    for tile in tiles:
        if (busy := tile.rows_SKR.shape[0]) < running[0].shape[0]:
            finished.append([sums[busy:] for sums in running])
            running = tuple(sums[:busy].detach() for sums in running)
        running = add(tile, running)
    return [torch.cat(parts) for parts in zip(running, *reversed(finished), strict=True)] if finished else running


@route.fused_by_shape
def _attend(queries: Pair, stored: KeyValues, spec: AttentionSpec, narrow: bool, tile: Tile, running: Any) -> Any:
    found, positions = gathered(tile.keys_SKC, stored), (tile.row_positions_SR, tile.key_positions_SC)
    return attend_tile(gathered(tile.rows_SKR, queries), found[:2], found[2:], positions, running, spec, narrow)


@route.fused_by_shape
def _attend_backward(
    asking: Sequence[Any], asked: tuple[Operand, Pair], tile: Tile, dq: Tensor, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    queries, dy = (Operand(*(gathered(tile.rows_SKR, pair) for pair in one)) for one in asking[:2])
    keys = Operand(*(gathered(tile.keys_SKC, pair) for pair in asked[0]))
    figures, values = gathered(tile.rows_SKR, asking[2]), gathered(tile.keys_SKC, asked[1])
    positions = tile.row_positions_SR, tile.key_positions_SC
    return attend_tile_backward(queries, dy, figures, keys, values, positions, dq, *rest)


@route.fused_by_shape
def _operands(saved: Sequence[Tensor], dy: Tensor, narrow: bool) -> tuple[Any, Any, Tensor]:
    """Those of the queries, those of the keys, and the unit in which the gradients of keys and values are summed."""
    q, k, v, out, mass = saved
    queries, gradients, keys = (Operand(by_length(x, narrow), by_largest(x, narrow)) for x in (q, dy, k))
    unit = largest(largest(dy.flatten(1)).T) * 2.0**-28
    return (queries, gradients, (inverse(mass), total(out * dy))), (keys, by_length(v, narrow)), unit[0]


class SpanAttention:
    """The forward pass of some spans' queries over stored keys and values."""

    def __init__(self, spans: Spans, narrow: bool, device: torch.device) -> None:
        self._spans, self.narrow, self._device = spans, narrow, device
        self._tilings = cache(lambda *settings: Tiler(spans, device, *settings).side_by_side())
        self._start = cache(partial(before_tiles, device))

    def _tiling(self, q_NHD: Tensor, k_NKD: Tensor, spec: AttentionSpec) -> Tiling:
        return self._tilings(spec.window, q_NHD.shape[1], k_NKD.shape[1], route.current.compiled)

    @cached_property
    def _table(self) -> Tensor:
        start, _, prefix_start, prefix_length = self._spans.segments
        lines = *self._spans[:3], start, prefix_start, prefix_length
        return torch.stack([torch.from_numpy(line) for line in lines]).to(self._device)

    def _takes_kernel(self, stored: KeyValues) -> bool:
        return route.current.kernel and self.narrow and stored.keys.shape[2] <= KERNEL_WIDTH

    def forward(
        self, queries: Pair, stored: KeyValues, spec: AttentionSpec, training: bool = False
    ) -> Sequence[Tensor]:
        """The output, and in training also each query's sum of weights and its peak."""
        if self._takes_kernel(stored):
            from rshd.stages.policy.arithmetic.kernel import attend_spans

            return attend_spans(queries, stored, self._table, int(self._spans.size.max()), spec)
        tiles, back = self._tiling(queries[0], stored.keys, spec)
        start = self._start(tiles[0].rows_SKR.shape, queries[0].shape[2], queries[1].dtype)
        with bfloat16_inside():
            out, mass, peak = _sweep(tiles, start, partial(_attend, queries, stored, spec, self.narrow))
        results: Sequence[Tensor] = gathered(back, [out / mass, mass, peak] if training else [out / mass])
        return results


class PackedAttention(SpanAttention):
    """Of a pack's tokens over one another, with gradients."""

    def __init__(self, segments: Segments, narrow: bool, device: torch.device) -> None:
        super().__init__(spans_of(segments), narrow, device)
        self._segments, self.recur = segments, PackedRecurrence(segments)

    @cached_property
    def prefixes_N(self) -> Tensor:
        start, length, prefix_start, prefix_length = self._segments
        is_prefix = np.isin(start, prefix_start[prefix_length > 0])
        return torch.from_numpy(np.where(is_prefix, length, prefix_length).repeat(length)).to(self._device)

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        out: Tensor = _Attention.apply(self, spec, q_NHD, k_NKD, v_NKD)  # type: ignore[no-untyped-call]
        return out

    def backward(self, spec: AttentionSpec, saved: Sequence[Tensor], dy: Tensor) -> tuple[Tensor, ...]:
        q, k, v, out, mass, peak = saved
        narrow, groups = self.narrow, q.shape[1] // k.shape[1]
        tiles, back = self._tiling(q, k, spec)
        (*asking, figures), asked, unit = _operands((q, k, v, out, mass), dy, narrow)
        asking.append((peak, *figures))
        per_unit, sums = inverse(unit), [torch.zeros(k.shape, dtype=torch.int64, device=k.device) for _ in "kv"]

        def add(tile: Tile, running: Any) -> Sequence[Tensor]:
            dq, *terms = _attend_backward(asking, asked, tile, running[0], per_unit, groups, spec, narrow)
            for whole, term in zip(sums, terms, strict=True):
                whole.flatten(0, 1).index_add_(0, tile.keys_SKC.flatten(), term.flatten(0, 2))
            return [dq]

        with bfloat16_inside():
            dq = gathered(back, _sweep(tiles, self._start(tiles[0].rows_SKR.shape, q.shape[2], q.dtype)[:1], add))
        return *dq, *(whole.double().to(k.dtype) * unit for whole in sums)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, attention: PackedAttention, spec: AttentionSpec, *qkv: Tensor) -> Tensor:
        q, k, v = (tensor.detach().contiguous() for tensor in qkv)
        results = attention.forward(*quantize_heads(q, k, v, attention.narrow), spec, training=True)
        context.attention, context.spec = attention, spec
        context.save_for_backward(q, k, v, *results)
        return results[0]

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        saved = [tensor.detach() for tensor in context.saved_tensors]
        return None, None, *context.attention.backward(context.spec, saved, dy.contiguous())
