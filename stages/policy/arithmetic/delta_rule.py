"""The gated delta rule, in chunks of 64 tokens. No row reads a later one, so decoding computes a chunk row by row.

A head's state S, of keys by values, takes each token as S = S * decay + k' u, with u = beta * (v - k S * decay).
Within a chunk the writes u solve (I + A) u = r, and T is the inverse of that I + A.

Every tensor's last two axes are rows and columns. A quantised operand is a pair of integers and scales.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import HIDDEN, Pair, by_largest, dots, mix, tile_sum
from rshd.stages.policy.arithmetic.elementary import LOG2E, exp2, total
from rshd.stages.policy.arithmetic.products import by_length
from rshd.stages.policy.arithmetic.route import fused

_DEPTH_UNIT = 2.0**-30
# Far below what `exp2` tells from 0, and so shallow that float64 holds a chunk's sum.
_DEEPEST = -128.0


def depths(log_decay: Tensor) -> Tensor:
    """Base 2 logarithms of decays, as whole units in float64. A token's depth is their running sum in its chunk."""
    return ((log_decay * LOG2E).clamp_min(_DEEPEST) * (1 / _DEPTH_UNIT)).round().double()


def _decay(depth: Tensor, like: Tensor, narrow: bool) -> Tensor:
    return exp2(depth.to(like.dtype) * _DEPTH_UNIT, narrow)


@fused
def _decays(row_depths: Tensor, depth: Tensor, behind: Tensor, like: Tensor, narrow: bool) -> Tensor:
    """From each of a chunk's tokens to each row's, or 0 if that comes earlier."""
    return exp2(torch.where(behind >= 0, (row_depths - depth.mT).to(like.dtype) * _DEPTH_UNIT, HIDDEN), narrow)


class Rows(NamedTuple):
    queries: Pair
    keys: Pair
    values: Tensor
    beta: Tensor
    depth: Tensor


@fused
def couplings(rows: Rows, keys: Pair, depth: Tensor, behind: Tensor, narrow: bool) -> tuple[Tensor, Tensor]:
    """A, and the weights with which the rows' queries read the chunk's writes."""
    decays = _decays(rows.depth, depth, behind, rows.beta, narrow)
    among_keys = torch.where(behind > 0, dots(rows.keys, keys, narrow) * decays * rows.beta, 0.0)
    return among_keys, dots(rows.queries, keys, narrow) * decays


def inverse_row(coupling: Tensor, earlier: Tensor, narrow: bool) -> Tensor:
    """A row of T, but for the 1 on its diagonal. Keys have length 1, so no entry of A or T is much above 1."""
    return -tile_sum(coupling.mT * earlier, -2, narrow)


@fused
def readable(state: Tensor, narrow: bool) -> Pair:
    return by_length(state.mT.contiguous(), narrow)


@fused
def recall(rows: Rows, state: Pair, narrow: bool) -> tuple[Tensor, Tensor, Pair]:
    """From the state before the chunk: what the queries read, the values less what the keys read, and r."""
    decay = _decay(rows.depth, rows.beta, narrow)
    errors = rows.values - dots(rows.keys, state, narrow) * decay
    return dots(rows.queries, state, narrow) * decay, errors, by_largest(errors * rows.beta, narrow)


@fused
def solve(inverse: Tensor, residuals: Pair, narrow: bool) -> Pair:
    return by_largest(mix(inverse, residuals, narrow), narrow)


@fused
def output(recalled: Tensor, weights: Tensor, writes: Pair, narrow: bool) -> Tensor:
    return recalled + mix(weights, writes, narrow)


def _values(pair: Pair) -> Tensor:
    return pair[0].to(pair[1].dtype) * pair[1]


@fused
def next_state(state: Tensor, keys: Pair, depth: Tensor, writes: Pair, narrow: bool) -> Tensor:
    last = depth[..., -1:, :]
    written = mix((_values(keys) * _decay(last - depth, state, narrow)).mT.contiguous(), writes, narrow)
    return state * _decay(last, state, narrow) + written


@fused
def _times(a: Tensor, b: Tensor, narrow: bool) -> Tensor:
    """`a @ b.mT`."""
    return dots(by_length(a.contiguous(), narrow), by_length(b.contiguous(), narrow), narrow)


# Compiled in parts, since as one kernel it takes the C++ compiler minutes.
def chunk_backward(
    rows: Rows,
    solved: tuple[Tensor, Tensor, Pair],
    state: Tensor,
    behind: Tensor,
    dy: Tensor,
    after: Tensor,
    narrow: bool,
) -> tuple[Tensor, ...]:
    """The gradients of queries, keys, values, beta, log decays and `state`. `after` is that of the next state.

    `solved` holds T, the errors that `recall` gave, and the writes.
    """
    (inverse, errors, writes), beta, last = solved, rows.beta, rows.depth[..., -1:, :]
    q, k, u = _values(rows.queries), _values(rows.keys), _values(writes)
    decay, to_end = _decay(rows.depth, q, narrow), _decay(last - rows.depth, q, narrow)
    decays = _decays(rows.depth, rows.depth, behind, q, narrow)
    qk, kk = dots(rows.queries, rows.keys, narrow), dots(rows.keys, rows.keys, narrow)

    du = _times((qk * decays).mT, dy.mT, narrow) + dots(rows.keys, readable(after, narrow), narrow) * to_end
    dr = _times(inverse.mT, du.mT, narrow)
    dv = dr * beta
    dqk = _times(dy, u, narrow) * decays
    da = torch.where(behind > 0, -_times(dr, u, narrow) * decays, 0.0)
    dkk = da * beta
    # The part of each gradient that comes through a state, before or after the chunk.
    dq_state, dk_state = _times(dy, state, narrow) * decay, -_times(dv, state, narrow) * decay
    dk_after = _times(u, after, narrow) * to_end
    dq = dq_state + _times(dqk, k.mT, narrow)
    dk = dk_state + dk_after + _times(dkk, k.mT, narrow) + _times(dkk.mT, k.mT, narrow) + _times(dqk.mT, q.mT, narrow)

    # A token's decay scales all that passes it. What starts and ends after it cancels in the sum.
    passing = torch.where(behind > 0, dqk * qk + dkk * kk, 0.0)
    arriving = total(q * dq_state + k * dk_state) + total(passing) - total(passing.mT)
    kept = after * _decay(last, q, narrow)
    dg = total(torch.where(behind <= 0, arriving.mT, total(k * dk_after).mT)) + total(total(state * kept).mT)
    before = kept + _times(q.mT, (dy * decay).mT, narrow) - _times(k.mT, (dv * decay).mT, narrow)
    return dq, dk, dv, total(dr * errors) + total(da * kk), dg, before
