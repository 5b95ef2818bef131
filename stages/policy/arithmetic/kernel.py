"""The forward pass of attention in the precision bfloat16, as one Triton kernel for decoding and for whole sequences.

It follows `attention.attend_tile` operation by operation, and reads the stored keys and values in place.
"""

# mypy: ignore-errors
# Triton's kernels are not Python that a type checker can follow.

import torch
import triton
import triton.language as tl
from torch import Tensor

from rshd.stages.policy.arithmetic import attention, elementary, route
from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair

OPTIONS = {"enable_fp_fusion": False, "enable_reflect_ftz": False, "num_warps": 4, "num_stages": 2}

_TILE, _HIDDEN, _LEAST_PEAK = map(tl.constexpr, (attention.TILE, attention.HIDDEN, attention.LEAST_PEAK))
_LOG2E, _TINY, _LOWEST_POWER = map(tl.constexpr, (elementary.LOG2E, elementary.TINY, elementary.LOWEST_POWER))
_TAYLOR = tl.constexpr(tuple(elementary.exp2_coefficients(narrow=False)))
_SHORT, _LONG = (tl.constexpr(len(elementary.exp2_coefficients(narrow)) - 1) for narrow in (True, False))


@triton.jit
def _round(x):
    """For |x| up to 2**22: a float32 of 1.5 * 2**23 has no bits below 1."""
    return (x + 12582912.0) - 12582912.0


@triton.jit
def _as_bfloat16(x):
    bits = x.to(tl.int32, bitcast=True)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000).to(tl.float32, bitcast=True)


@triton.jit
def _inverse(x):
    return tl.math.div_rn(tl.full(x.shape, 1.0, tl.float32), x)


@triton.jit
def _power_of_two(whole):
    return (tl.where(whole >= _LOWEST_POWER, whole + 127, 0.0).to(tl.int32) << 23).to(tl.float32, bitcast=True)


@triton.jit
def _exp2(x, degree: tl.constexpr):
    x = tl.maximum(x, 2.0 * _LOWEST_POWER)
    whole = _round(x)
    part = x - whole
    value = part * _TAYLOR[degree]
    for power in tl.static_range(degree - 1, 0, -1):
        value = (value + _TAYLOR[power]) * part
    return (value + 1.0) * _power_of_two(whole)


@triton.jit
def _tanh(x):
    return _inverse(_exp2(tl.minimum(x * 2.0 * -_LOG2E, -1.0 * _LOWEST_POWER), _LONG) + 1.0) * 2.0 - 1.0


@triton.jit(do_not_specialize=["spans"])
def attend(
    queries, query_scales, keys, key_scales, values, value_scales, table, spans, outs, masses, peaks,
    inner: tl.constexpr, outer: tl.constexpr, window: tl.constexpr, heads: tl.constexpr, groups: tl.constexpr,
    height: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, carrier: tl.constexpr,
):  # fmt: skip
    """One program for each span, key head and block of rows. A dot is multiplied by `outer`, after any soft cap."""
    span, head = tl.program_id(0), tl.program_id(1)
    first, size, position = tl.load(table + span), tl.load(table + spans + span), tl.load(table + 2 * spans + span)
    start, prefix_start = tl.load(table + 3 * spans + span), tl.load(table + 4 * spans + span)
    prefix = tl.load(table + 5 * spans + span)
    rows, channels = tl.program_id(2) * height + tl.arange(0, height), tl.arange(0, padded)[None, :]
    real, within = rows // groups < size, tl.minimum(rows // groups, size - 1)
    own = ((first + within) * heads + head) * groups + rows % groups
    q = tl.load(queries + own[:, None] * width + channels, channels < width, 0.0).to(carrier)
    q_scale = tl.load(query_scales + own)
    out, mass = tl.zeros([height, padded], tl.float32), tl.zeros([height], tl.float32)
    peak = tl.full([height], _LEAST_PEAK, tl.float32)
    end, begin = (position + size).to(tl.int32), (0 * position).to(tl.int32)
    if window > 0:
        begin = (tl.maximum(position + 1 - window, 0) // _TILE * _TILE).to(tl.int32)
    for tile in tl.range(begin, end, _TILE):
        positions = tile + tl.arange(0, _TILE)
        stored = tl.minimum(positions, end - 1)
        places = (tl.where(stored < prefix, prefix_start, start - prefix) + stored) * heads + head
        k = tl.load(keys + places[:, None] * width + channels, channels < width, 0.0).to(carrier)
        v = tl.load(values + places[:, None] * width + channels, channels < width, 0.0).to(carrier)
        dots = tl.dot(q, tl.trans(k)) * (q_scale[:, None] * tl.load(key_scales + places)[None, :])
        if inner > 0:
            dots = _tanh(dots * inner)
        behind = (position + within).to(tl.int32)[:, None] - positions[None, :]
        visible = (behind >= 0) & (behind < window) if window > 0 else behind >= 0
        exponents = tl.where(visible, dots * outer, _HIDDEN)
        higher = tl.maximum(peak, tl.ceil(tl.max(exponents, 1)))
        weights, fade = _exp2(exponents - higher[:, None], _SHORT), _power_of_two(peak - higher)
        scaled = weights * tl.load(value_scales + places)[None, :]
        scale = tl.maximum(tl.max(scaled, 1), _TINY) * 2.0**-9
        mixed = _as_bfloat16(_round(scaled * _inverse(scale)[:, None])).to(carrier)
        out = out * fade[:, None] + _as_bfloat16(tl.dot(mixed, v)) * scale[:, None]
        mass = mass * fade + tl.sum(_round(weights * 2.0**17), 1) * 2.0**-17
        peak = higher
    out = tl.math.div_rn(out, tl.broadcast_to(mass[:, None], [height, padded]))
    tl.store(outs + own[:, None] * width + channels, out, real[:, None] & (channels < width))
    tl.store(masses + own, mass, real)
    tl.store(peaks + own, peak, real)


def constants(spec: AttentionSpec, heads: int, groups: int, width: int, longest: int) -> dict:
    return {
        "inner": spec.scale / spec.softcap if spec.softcap else 0.0,
        "outer": (spec.softcap or spec.scale) * elementary.LOG2E,
        "window": spec.window or 0,
        "heads": heads,
        "groups": groups,
        # The tensor cores' smallest shape is 16.
        "height": 16 if longest * groups <= 16 else 64,
        "width": width,
        "padded": max(16, triton.next_power_of_2(width)),
        "carrier": tl.bfloat16 if route.current.carrier == torch.bfloat16 else tl.float32,
    }


def attend_spans(queries: Pair, stored: KeyValues, table: Tensor, longest: int, spec: AttentionSpec) -> list[Tensor]:
    """The output, each query's sum of weights, and its peak.

    `table` has a column for each span: its first query, its size, its first position, where its segment and its
    prefix are stored, and the prefix's length. No span is longer than `longest`.
    """
    (integers, scales), spans, heads = queries, table.shape[1], stored.keys.shape[1]
    fixed = constants(spec, heads, integers.shape[1] // heads, integers.shape[2], longest)
    results = [scales.new_empty(integers.shape), torch.empty_like(scales), torch.empty_like(scales)]
    blocks = triton.cdiv(longest * fixed["groups"], fixed["height"])
    attend[spans, heads, blocks](*queries, *stored, table, spans, *results, **fixed, **OPTIONS)
    return results
