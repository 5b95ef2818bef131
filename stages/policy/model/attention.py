"""Causal attention over segments, forward and backward. Decoding, prefill and training share the forward pass.

Shapes as in `network` and `tiling`.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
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
from rshd.stages.policy.arithmetic.products import FEW_ROWS, bfloat16_inside, by_length
from rshd.stages.policy.model.packing import Segments
from rshd.stages.policy.model.recurrence import PackedRecurrence
from rshd.stages.policy.model.tiling import Spans, Tile, Tiling, spans_of, tiling


def _at(places: Tensor, tensors: Sequence[Tensor]) -> Any:
    """The vectors along each tensor's last axis that lie at these places."""
    return tuple(torch.embedding(tensor.flatten(0, -2), places) for tensor in tensors)


def _first(count: int, tensors: Sequence[Tensor]) -> Any:
    return tuple(tensors) if count == len(tensors[0]) else tuple(tensor[:count].detach() for tensor in tensors)


def _sweep(tiles: Sequence[Tile], running: Sequence[Tensor], add: Callable[[int, Tile, Any], Any]) -> Sequence[Tensor]:
    """Let `add` take the busy spans' running sums through each tile."""
    finished = []
    with bfloat16_inside():
        for tile in tiles:
            busy = len(tile.positions_SC)
            if busy < len(running[0]):
                finished.append([sums[busy:] for sums in running])
            running = add(busy, tile, _first(busy, running))
    return [torch.cat(parts) for parts in zip(running, *reversed(finished), strict=True)] if finished else running


def _attend_stored(
    stored: KeyValues, rows: Pair, places: Tensor, positions: Pair, running: Any, spec: AttentionSpec, narrow: bool
) -> Sequence[Tensor]:
    found = _at(places, stored)
    return attend_tile(rows, found[:2], found[2:], positions, running, spec, narrow)


@route.fused
def _figures(out: Tensor, mass: Tensor, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The last is the unit in which the gradients of keys and values are summed."""
    return inverse(mass), total(out * dy), largest(dy.flatten()) * 2.0**-28


class SpanAttention:
    """The forward pass of some spans' queries over stored keys and values."""

    def __init__(self, spans: Spans, narrow: bool, device: torch.device) -> None:
        self._spans, self.narrow, self._device = spans, narrow, device
        self._tilings = cache(lambda *settings: tiling(spans, device, *settings))

    def _tiling(self, q_NHD: Tensor, k_NKD: Tensor, spec: AttentionSpec) -> Tiling:
        return self._tilings(spec.window, q_NHD.shape[1], k_NKD.shape[1])

    @cached_property
    def _table(self) -> Tensor:
        start, _, prefix_start, prefix_length = self._spans.segments
        lines = *self._spans[:3], start, prefix_start, prefix_length
        return torch.stack([torch.from_numpy(line) for line in lines]).to(self._device)

    def forward(
        self, queries: Pair, stored: KeyValues, spec: AttentionSpec, training: bool = False
    ) -> Sequence[Tensor]:
        """The output, and in training also each query's sum of weights and its peak."""
        if route.current.kernel and self.narrow and stored.keys.shape[2] <= KERNEL_WIDTH:
            from rshd.stages.policy.arithmetic.kernel import attend_spans

            return attend_spans(queries, stored, self._table, int(self._spans.size.max()), spec)
        places, positions, tiles, back = self._tiling(queries[0], stored.keys, spec)
        rows = _at(places, queries)
        # When decoding, copying the keys and values out of the cache would take longer than using them.
        in_place = (
            route.current.compiled and self.narrow and self._spans.size.max() == 1 and places.shape[2] <= FEW_ROWS
        )

        def add(busy: int, tile: Tile, running: Any) -> Sequence[Tensor]:
            asked = _first(busy, rows), tile.places_SKC, (positions[:busy].detach(), tile.positions_SC), tuple(running)
            if not in_place:
                return _attend_stored(stored, *asked, spec, self.narrow)
            # Only the numbers of spans, keys and stored tokens vary, so the loops over a head have fixed lengths.
            for tensor in (*stored, *asked[0], asked[1], *asked[2], *asked[3]):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
            torch._dynamo.maybe_mark_dynamic(tile.places_SKC, 2)
            torch._dynamo.maybe_mark_dynamic(tile.positions_SC, 1)
            found: Sequence[Tensor] = route.run_compiled(_attend_stored, False, stored, *asked, spec, self.narrow)
            return found

        start = rows[1].new_zeros(rows[0].shape), torch.zeros_like(rows[1]), torch.full_like(rows[1], LEAST_PEAK)
        out, mass, peak = _sweep(tiles, start, add)
        results: Sequence[Tensor] = _at(back, [out / mass, mass, peak] if training else [out / mass])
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
        places, positions, tiles, back = self._tiling(q, k, spec)
        *figures, unit = _figures(out, mass, dy)
        per_unit, figures = inverse(unit), _at(places, [peak, *figures])
        asking = [[_at(places, quantize(x, narrow)) for quantize in (by_length, by_largest)] for x in (q, dy)]
        asked = by_length(k, narrow), by_largest(k, narrow), by_length(v, narrow)
        sums = [torch.zeros(k.shape, dtype=torch.int64, device=k.device) for _ in "kv"]

        def add(busy: int, tile: Tile, running: Any) -> Sequence[Tensor]:
            queries, gradients = (Operand(*(_first(busy, pair) for pair in side)) for side in asking)
            *keys, values = (_at(tile.places_SKC, pair) for pair in asked)
            both = positions[:busy].detach(), tile.positions_SC
            dq, *terms = attend_tile_backward(
                queries,
                gradients,
                _first(busy, figures),
                Operand(*keys),
                values,
                both,
                running[0],
                per_unit,
                groups,
                spec,
                narrow,
            )
            for whole, term in zip(sums, terms, strict=True):
                whole.flatten(0, 1).index_add_(0, tile.places_SKC.flatten(), term.flatten(0, 2))
            return [dq]

        dq = _at(back, _sweep(tiles, [q.new_zeros(asking[0][0][0].shape)], add))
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
