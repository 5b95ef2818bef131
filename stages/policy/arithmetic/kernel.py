"""Decode attention on a GPU, in Triton: it reads live tokens only, and stores the new key and value.

A prefix is stored once and its sequences run side by side, so all but one read it from the L2 cache.
Every sum has a fixed order.
"""

# mypy: ignore-errors
# Triton's kernels are not Python that a type checker can follow.

import torch
import triton
import triton.language as tl
from torch import Tensor

from rshd.stages.policy.model.network import AttentionSpec

_TILE_BYTES = 16384
_WARPS = 4
_STAGES = 2
# Enough programs to keep the memory of an H100 busy. Fewer sequences split their tokens to reach it.
_PROGRAMS = 512
_MOST_SPLITS = 16


@triton.jit
def _scores(raw, scale, softcap: tl.constexpr):
    scores = raw * scale
    if softcap > 0:
        scores = softcap * (2 * tl.sigmoid(2 * scores / softcap) - 1)
    return scores


@triton.jit
def _scan(
    q, keys, values, first, end, stride, best, mass, total, scale,
    softcap: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, tile: tl.constexpr,
):  # fmt: skip
    """Fold tiles of cached tokens into a running softmax."""
    channels = tl.arange(0, padded)[None, :]
    for start in range(first, end, stride):
        tokens = start + tl.arange(0, tile)
        live = (tokens[:, None] < end) & (channels < width)
        k = tl.load(keys + tokens[:, None] * width + channels, live, 0.0)
        v = tl.load(values + tokens[:, None] * width + channels, live, 0.0)
        scores = _scores(tl.dot(q, tl.trans(k), input_precision="ieee"), scale, softcap)
        scores = tl.where(tokens[None, :] < end, scores, -float("inf"))
        higher = tl.maximum(best, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(best - higher)
        total = tl.dot(weights.to(v.dtype), v, total * fade[:, None], input_precision="ieee")
        best, mass = higher, mass * fade + tl.sum(weights, 1)
    return best, mass, total


@triton.jit(do_not_specialize=["prefix_capacity", "sequence_capacity"])
def _attend(
    queries, new_keys, new_values, query_stride, key_stride, value_stride,
    prefix_keys, prefix_values, prefix_capacity, sequence_keys, sequence_values, sequence_capacity,
    prefixes, prefix_lengths, lengths, out, masses, scale,
    softcap: tl.constexpr, window: tl.constexpr, heads: tl.constexpr, groups: tl.constexpr,
    height: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, tile: tl.constexpr, splits: tl.constexpr,
):  # fmt: skip
    """One program for each sequence, key head and split. A sequence whose prefix is negative is padding."""
    head, sequence, split = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.program_id(2)
    prefix = tl.load(prefixes + sequence)
    shared = tl.where(prefix >= 0, tl.load(prefix_lengths + sequence), 0).to(tl.int32)
    own = tl.where(prefix >= 0, tl.load(lengths + sequence), 0).to(tl.int32)
    members, channels = tl.arange(0, height), tl.arange(0, padded)
    real = (members[:, None] < groups) & (channels[None, :] < width)
    query_heads = head * groups + members
    q = tl.load(queries + sequence * query_stride + query_heads[:, None] * width + channels[None, :], real, 0.0)
    k = tl.load(new_keys + sequence * key_stride + head * width + channels, channels < width, 0.0)
    v = tl.load(new_values + sequence * value_stride + head * width + channels, channels < width, 0.0)
    at_sequence, at_prefix = (
        (sequence * heads + head) * sequence_capacity * width,
        (prefix * heads + head) * prefix_capacity * width,
    )
    stores = (channels < width) & (prefix >= 0) & (split == 0)
    tl.store(sequence_keys + at_sequence + own * width + channels, k, stores)
    tl.store(sequence_values + at_sequence + own * width + channels, v, stores)

    # The first split starts from the new token, the others from nothing.
    itself = _scores(tl.sum(q.to(tl.float32) * k.to(tl.float32)[None, :], 1), scale, softcap)
    best = tl.where(split == 0, itself, -1e30)
    mass = tl.zeros([height], tl.float32) + (split == 0).to(tl.float32)
    total = mass[:, None] * v.to(tl.float32)[None, :]
    shared_first, own_first = split * tile, split * tile
    if window > 0:
        shared_first += tl.maximum(shared + own + 1 - window, 0)
        own_first += tl.maximum(own + 1 - window, 0)
    best, mass, total = _scan(
        q, prefix_keys + at_prefix, prefix_values + at_prefix, shared_first, shared, splits * tile,
        best, mass, total, scale, softcap, width, padded, tile,
    )  # fmt: skip
    best, mass, total = _scan(
        q, sequence_keys + at_sequence, sequence_values + at_sequence, own_first, own, splits * tile,
        best, mass, total, scale, softcap, width, padded, tile,
    )  # fmt: skip
    mass = tl.maximum(mass, 1e-30)
    places = (sequence * heads * groups + query_heads) * splits + split
    tl.store(out + places[:, None] * width + channels[None, :], total / mass[:, None], real)
    if splits > 1:
        tl.store(masses + places, best + tl.log(mass), members < groups)


@triton.jit
def _join(parts, masses, out, width: tl.constexpr, padded: tl.constexpr, splits: tl.constexpr):
    place, channels = tl.program_id(0), tl.arange(0, padded)
    each = place * splits + tl.arange(0, splits)
    mass = tl.load(masses + each)
    weights = tl.exp(mass - tl.max(mass, 0))
    part = tl.load(parts + each[:, None] * width + channels[None, :], channels[None, :] < width, 0.0)
    joined = tl.sum(part * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(out + place * width + channels, joined, channels < width)


def decode_attention(
    q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, prefixes: Tensor, sequences: Tensor, table: Tensor, spec: AttentionSpec
) -> Tensor:
    """`prefixes` and `sequences` are one layer of the cache. `table` is the first three fields of live sequences."""
    count, heads, width = k_NKD.shape
    new = [x if x.stride()[1:] == (width, 1) else x.contiguous() for x in (q_NHD, k_NKD, v_NKD)]
    groups = q_NHD.shape[1] // heads
    height, padded = (max(16, triton.next_power_of_2(size)) for size in (groups, width))
    tile = min(128, max(16, _TILE_BYTES // (padded * q_NHD.element_size())))
    splits = min(_MOST_SPLITS, triton.next_power_of_2(triton.cdiv(_PROGRAMS, count * heads)))
    out = q_NHD.new_empty(q_NHD.shape)
    masses = q_NHD.new_empty((count * heads * groups, splits), dtype=torch.float32)
    parts = out if splits == 1 else masses.new_empty((*masses.shape, width))
    _attend[heads, count, splits](
        *new, *(x.stride(0) for x in new), *prefixes, prefixes.shape[3], *sequences, sequences.shape[3], *table,
        parts, masses, spec.scale, float(spec.softcap or 0), spec.window or 0,
        heads, groups, height, width, padded, tile, splits, num_warps=_WARPS, num_stages=_STAGES,
    )  # fmt: skip
    if splits > 1:
        _join[(len(masses),)](parts, masses, out, width, padded, splits)
    return out
