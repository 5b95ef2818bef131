"""Causal attention over a pack, with gradients.

Shapes as in `network`, and S segments, Q queries of a segment, L keys of a segment.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rshd.stages.policy.model.network import AttentionSpec
from rshd.stages.policy.model.packing import Integers, Segments, runs

# Scores that cost about as much as one more call of the attention kernel.
_CALL_AREA = 8192
_PADDING = 1.3


def bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Finite, so that a query that sees nothing gives a negligible weight instead of NaN."""
    return torch.zeros(visible.shape, dtype=dtype, device=visible.device).masked_fill_(~visible, -1e30)


def spelled_out(
    q_SHQD: Tensor, k_SKLD: Tensor, v_SKLD: Tensor, mask: Tensor, spec: AttentionSpec
) -> tuple[Tensor, Tensor]:
    """Attention and the logsumexp of its scores, for what no fused kernel covers."""
    groups = q_SHQD.shape[1] // k_SKLD.shape[1]
    scores = q_SHQD.unflatten(1, (-1, groups)) @ k_SKLD[:, :, None].mT
    scores = scores.flatten(1, 2).to(torch.promote_types(scores.dtype, torch.float32)) * spec.scale
    if spec.softcap:
        scores = (scores / spec.softcap).tanh() * spec.softcap
    scores = scores + mask
    weights = scores.softmax(-1).to(v_SKLD.dtype).unflatten(1, (-1, groups))
    return (weights @ v_SKLD[:, :, None]).flatten(1, 2), scores.logsumexp(-1)


class _Bucket(NamedTuple):
    """Segments of similar size, padded by repeating their last token."""

    queries_SQ: Tensor
    keys_SL: Tensor
    positions_SQ: Tensor
    has_prefixes: bool


def _similar(segments: Segments) -> Iterator[Integers]:
    queries, keys = segments.length.tolist(), (segments.length + segments.prefix_length).tolist()
    chosen: list[int] = []
    area = height = width = 0
    for index in np.argsort(-segments.length, kind="stable").tolist():
        own = queries[index] * keys[index]
        if chosen and (len(chosen) + 1) * height * max(width, keys[index]) > _PADDING * (area + own) + _CALL_AREA:
            yield np.array(chosen)
            chosen, area, height, width = [], 0, 0, 0
        chosen.append(index)
        area, height, width = area + own, max(height, queries[index]), max(width, keys[index])
    yield np.array(chosen)


class PackedAttention:
    def __init__(self, segments: Segments, device: torch.device) -> None:
        self._segments, self._device = segments, device
        self._masks: dict[tuple[int, int | None], Tensor] = {}

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        if q_NHD.is_cuda and q_NHD.dtype == torch.bfloat16 and not spec.softcap and q_NHD.shape[2] % 8 == 0:
            return self._flash(q_NHD, k_NKD, v_NKD, spec)
        buckets, queries, keys, back = self._padded
        query_sizes = [bucket.queries_SQ.numel() for bucket in buckets]
        key_sizes = [bucket.keys_SL.numel() for bucket in buckets]
        # index_select, unlike indexing, sums its gradient in a fixed order.
        parts = zip(
            q_NHD.index_select(0, queries).split(query_sizes),
            k_NKD.index_select(0, keys).split(key_sizes),
            v_NKD.index_select(0, keys).split(key_sizes),
            strict=True,
        )
        return torch.cat([self._attend(number, part, spec) for number, part in enumerate(parts)]).index_select(0, back)

    def _attend(self, number: int, part: tuple[Tensor, ...], spec: AttentionSpec) -> Tensor:
        bucket = self._padded[0][number]
        q, k, v = (tensor.unflatten(0, (len(bucket.keys_SL), -1)).transpose(1, 2) for tensor in part)
        if spec.softcap:
            out = spelled_out(q, k, v, self._mask(number, spec.window, q.dtype), spec)[0]
        else:
            causal = not bucket.has_prefixes and (spec.window is None or spec.window >= k.shape[2])
            mask = None if causal else self._mask(number, spec.window, q.dtype)
            out = functional.scaled_dot_product_attention(
                q, k, v, mask, is_causal=causal, scale=spec.scale, enable_gqa=True
            )
        return out.transpose(1, 2).flatten(0, 1)

    def _mask(self, number: int, window: int | None, dtype: torch.dtype) -> Tensor:
        if (number, window) not in self._masks:
            bucket = self._padded[0][number]
            keys = torch.arange(bucket.keys_SL.shape[1], device=self._device)
            queries = bucket.positions_SQ[:, None, :, None]
            visible = (keys <= queries) & (keys > queries - window) if window else keys <= queries
            self._masks[number, window] = bias(visible, dtype)
        return self._masks[number, window]

    def _tensor(self, values: Integers) -> Tensor:
        return torch.from_numpy(values).to(self._device)

    @cached_property
    def _padded(self) -> tuple[list[_Bucket], Tensor, Tensor, Tensor]:
        buckets = []
        padded_start = np.zeros_like(self._segments.start)
        offset = 0
        for chosen in _similar(self._segments):
            start, length, prefix_start, prefix = (column[chosen, None] for column in self._segments)
            within = np.minimum(np.arange(length.max()), length - 1)
            seen = np.minimum(np.arange((prefix + length).max()), prefix + length - 1)
            keys = np.where(seen < prefix, prefix_start + seen, start + seen - prefix)
            tensors = self._tensor(start + within), self._tensor(keys), self._tensor(prefix + within)
            buckets.append(_Bucket(*tensors, has_prefixes=bool(prefix.any())))
            padded_start[chosen] = offset + np.arange(len(chosen)) * within.shape[1]
            offset += within.size
        return (
            buckets,
            torch.cat([bucket.queries_SQ.flatten() for bucket in buckets]),
            torch.cat([bucket.keys_SL.flatten() for bucket in buckets]),
            self._tensor(runs(padded_start, self._segments.length)),
        )

    @cached_property
    def _ragged(self) -> tuple[Tensor | None, Tensor, Tensor, int, int]:
        start, length, prefix_start, prefix = self._segments
        keys = runs(np.stack([prefix_start, start], 1).ravel(), np.stack([prefix, length], 1).ravel())
        query_ends, key_ends = (self._tensor(np.append(0, size.cumsum())).int() for size in (length, prefix + length))
        gather = self._tensor(keys) if prefix.any() else None
        # Both sizes are upper bounds. With 1 query, FlashAttention would take a path meant for decoding.
        return gather, query_ends, key_ends, max(2, int(length.max())), int((prefix + length).max())

    def _flash(self, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        """FlashAttention aligns a segment's last query with its last key, which is what a suffix needs."""
        keys, *sizes = self._ragged
        if keys is not None:
            k_NKD, v_NKD = k_NKD.index_select(0, keys), v_NKD.index_select(0, keys)
        window = {"window_size_left": spec.window - 1, "window_size_right": 0} if spec.window else {}
        out: Tensor = torch.ops.aten._flash_attention_forward(
            q_NHD, k_NKD, v_NKD, *sizes, 0.0, True, False, scale=spec.scale, **window
        )[0]
        return out
