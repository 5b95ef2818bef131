"""Attention, one tile at a time: each function adds 64 more tokens' share to running sums.

Shapes: S spans of tokens, K key heads, R rows (a span's queries of a key head, head after head), C keys of a tile,
D head width. A quantised operand is a pair of integers and scales.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.elementary import LOG2E, exp2, inverse, largest, power_of_two, tanh
from rshd.stages.policy.arithmetic.products import by_length, integers, matmul
from rshd.stages.policy.arithmetic.route import fused, fused_by_shape, once

TILE = 64
# The tiles of wider heads do not fit a GPU's shared memory, so they do without the Triton kernel.
KERNEL_WIDTH = 256
# The score of a hidden key, and the least peak. So a tile that is wholly hidden changes nothing.
HIDDEN = -(2.0**30)
LEAST_PEAK = -(2.0**29)
# So that float64 holds the sum over a group of heads, and int64 that over all spans.
_MOST_UNITS = 2.0**46

Pair = tuple[Tensor, Tensor]
# The weighted sum of values, the sum of weights, and the whole number by which the exponents are shifted.
Running = tuple[Tensor, Tensor, Tensor]


class AttentionSpec(NamedTuple):
    scale: float
    window: int | None = None
    """A token sees this many tokens, itself included."""
    softcap: float | None = None


class KeyValues(NamedTuple):
    """By stored token and key head. This is what the KV cache holds."""

    keys: Tensor
    key_scales: Tensor
    values: Tensor
    value_scales: Tensor


@fused
def by_largest(x: Tensor, narrow: bool) -> Pair:
    """Integers of at most 2**9, so that 64 products of two sum to at most 2**24. In the wider precisions, 2**23."""
    scale = largest(x) * (2.0**-9 if narrow else 2.0**-23)
    return integers(x * once(inverse(scale)), narrow), scale


@fused_by_shape
def quantize_heads(q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, narrow: bool) -> tuple[Pair, KeyValues]:
    return by_length(q_NHD, narrow), KeyValues(*by_length(k_NKD, narrow), *by_largest(v_NKD, narrow))


def dots(rows: Pair, columns: Pair, narrow: bool) -> Tensor:
    return matmul(rows[0], columns[0].mT, narrow, rounded=False).to(rows[1].dtype) * (rows[1] * columns[1].mT)


def mix(weights: Tensor, values: Pair, narrow: bool) -> Tensor:
    """`weights @ values`, over at most 64 values."""
    mixed, scale = by_largest(weights * values[1].mT, narrow)
    return matmul(mixed, values[0], narrow, rounded=True).to(scale.dtype) * scale


def tile_sum(x: Tensor, axis: int, narrow: bool) -> Tensor:
    """Of at most 64 values that are each below 2 in size. The axis is kept."""
    unit = 2.0**17 if narrow else 2.0**46
    whole = (x * unit).round().sum(axis, keepdim=True, dtype=torch.float32 if narrow else torch.float64)
    return whole.to(x.dtype) * (1 / unit)


def _exponents(dots_SKRC: Tensor, positions: Pair, spec: AttentionSpec) -> Tensor:
    """Scores in base 2. `positions` holds the rows' and the keys'."""
    if spec.softcap:
        scores = tanh(dots_SKRC * (spec.scale / spec.softcap)) * (spec.softcap * LOG2E)
    else:
        scores = dots_SKRC * (spec.scale * LOG2E)
    behind = positions[0][:, None, :, None] - positions[1][:, None, None]
    return torch.where((behind >= 0) & (behind < spec.window) if spec.window else behind >= 0, scores, HIDDEN)


def tile_exponents(queries: Pair, keys: Pair, positions: Pair, spec: AttentionSpec, narrow: bool) -> Pair:
    """The scores in base 2, and the least whole number that none of a row's exceeds."""
    exponents = _exponents(dots(queries, keys, narrow), positions, spec)
    return exponents, exponents.amax(-1, keepdim=True).ceil()


def tile_terms(exponents: Tensor, peak: Tensor, values: Pair, narrow: bool) -> Running:
    """One tile's own sums. `peak` is the highest of this tile and those before it."""
    weights = once(exp2(exponents - peak, narrow))
    return mix(weights, values, narrow), tile_sum(weights, -1, narrow), peak


def joined(running: Running, terms: Running) -> Running:
    fade = once(power_of_two(running[2] - terms[2]))
    return running[0] * fade + terms[0], running[1] * fade + terms[1], terms[2]


def attend_tile(
    queries: Pair, keys: Pair, values: Pair, positions: Pair, running: Running, spec: AttentionSpec, narrow: bool
) -> Running:
    exponents, top = tile_exponents(queries, keys, positions, spec, narrow)
    return joined(running, tile_terms(exponents, running[2].maximum(top), values, narrow))


class Operand(NamedTuple):
    """Vectors, quantised for both of their uses in the backward pass."""

    for_dots: Pair
    for_mixing: Pair


def _onto_keys(weights_SKRC: Tensor, rows: Pair, groups: int, per_unit: Tensor, narrow: bool) -> Tensor:
    """Each head's share of a span in its keys' or values' gradient, as whole units, summed over a group's heads."""
    weights, whole, scales = (one.unflatten(2, (groups, -1)) for one in (weights_SKRC, *rows))
    units = (mix(weights.mT, (whole, scales), narrow) * per_unit).round().clamp(-_MOST_UNITS, _MOST_UNITS)
    return units.sum(2, dtype=torch.float64).long()


def attend_tile_backward(
    queries: Operand,
    dy: Operand,
    figures: tuple[Tensor, Tensor, Tensor],
    keys: Operand,
    values: Pair,
    positions: Pair,
    dq: Tensor,
    per_unit: Tensor,
    groups: int,
    spec: AttentionSpec,
    narrow: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The running `dq`, and the tile's terms of `dk` and `dv`.

    `figures` holds each row's last peak, its inverse mass, and the dot of its output with `dy`.
    """
    peak, share, expected = figures
    plain = dots(queries.for_dots, keys.for_dots, narrow)
    probabilities = once(exp2(_exponents(plain, positions, spec) - peak, narrow) * share)
    gradients = probabilities * (dots(dy.for_dots, values, narrow) - expected) * spec.scale
    if spec.softcap:
        squashed = tanh(plain * (spec.scale / spec.softcap))
        gradients = gradients * (1 - squashed * squashed)
    gradients = once(gradients)
    return (
        dq + mix(gradients, keys.for_mixing, narrow),
        _onto_keys(gradients, queries.for_mixing, groups, per_unit, narrow),
        _onto_keys(probabilities, dy.for_mixing, groups, per_unit, narrow),
    )
