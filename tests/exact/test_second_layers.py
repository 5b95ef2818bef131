"""The router and the delta rule, in NumPy and in the words of docs/arithmetic.md, have rshd's bits."""

import numpy as np
import pytest
import torch
from second_arithmetic import LOG2E, TILE, Arithmetic, cuts, rounded

from rshd.stages.policy.arithmetic import routing
from rshd.stages.policy.model.delta_rule import DeltaRule


def draws(*shape, seed=0):
    return np.float32(np.random.RandomState(seed).normal(size=shape))


def same(found, expected):
    return expected.dtype == np.float32 and np.array_equal(found.numpy(), expected)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_a_router(normalized, logistic):
    exact, logits, dw, rows = Arithmetic("float32"), draws(9, 7) * 3, draws(9, 3, seed=1), np.arange(9)[:, None]
    chosen = np.argsort(-logits, kind="stable")[:, :3]
    s = exact.sigmoid(logits) if logistic else exact.exp2((logits - logits.max(1, keepdims=True)) * LOG2E)
    f = 1 / (exact.total(s[rows, chosen] if normalized else s) + 1e-6 * logistic)
    t = exact.total(s[rows, chosen] * f * dw)
    if logistic and not normalized:
        f, t = 1, 0
    spread, counted = np.zeros_like(s), np.full_like(s, not normalized)
    spread[rows, chosen], counted[rows, chosen] = dw, 1
    dlogits = (spread - t) * f * 1.3 * (s * (1 - s) if logistic else s) * counted

    spec, given = routing.RoutingSpec(3, normalized, logistic, 1.3), torch.from_numpy(logits)
    found = routing.choose_experts(given, None, spec)
    assert found.tolist() == chosen.tolist()
    assert same(routing.expert_weights(given, found, spec), s[rows, chosen] * f * 1.3)
    assert same(routing.expert_weights_backward(given, found, torch.from_numpy(dw), spec), dlogits)


def chunk(exact, S, q, k, v, beta, g):
    """One head's result and next state, and its backward pass."""
    dot, mix, total, earlier = exact.dot, exact.mix, exact.total, np.tri(TILE, k=-1, dtype=bool)

    def fade(n):
        return exact.exp2(np.minimum(np.float32(n), 0) * 2.0**-30)

    def value(quantised):
        return np.float32(quantised.integers) * quantised.scale

    G = rounded(np.maximum(g * LOG2E, -128) * 2**30).cumsum(0)
    D, L, qk, kk = np.tril(fade(G - G.T)), fade(G[-1] - G), dot(q, k), dot(k, k)
    P, A, T = qk * D, kk * D * beta * earlier, np.eye(TILE, dtype=np.float32)
    for t in range(TILE):
        T[t] -= np.float32(rounded(A[t, :, None] * T * exact.MASS).sum(0)) / exact.MASS
    E = v - dot(k, S.T) * fade(G)
    U, whole_k = mix(T, E * beta), k
    y, after = dot(q, S.T) * fade(G) + mix(P, U), S * fade(G[-1]) + mix((value(exact.by_length(k)) * L).T, U)
    q, k, U = value(exact.by_length(q)), value(exact.by_length(k)), value(exact.by_largest(U))

    def backward(dy, dS):
        dR = dot(T.T, (dot(P.T, dy.T) + dot(whole_k, dS.T) * L).T)
        dv, X, Y = dR * beta, dot(dy, U) * D, -dot(dR, U) * D * earlier
        Z, H = Y * beta, dS * fade(G[-1])
        W = (X * qk + Z * kk) * earlier
        q1, k1, k2 = dot(dy, S) * fade(G), -dot(dv, S) * fade(G), dot(U, dS) * L
        dq, dk = q1 + dot(X, k.T), k1 + k2 + dot(Z, k.T) + dot(Z.T, k.T) + dot(X.T, q.T)
        c = total(q * q1 + k * k1) + total(W) - total(W.T)
        dg = total(np.where(earlier, total(k * k2).T, c.T)) + total(total(S * H).T)
        before = H + dot(q.T, (dy * fade(G)).T) - dot(k.T, (dv * fade(G)).T)
        return np.hstack([dq, dk, dv, total(dR * E) + total(Y * kk), dg]), before

    return y, after, backward


@pytest.mark.parametrize("precision", ["bfloat16", "float32"])
def test_the_delta_rule_over_a_whole_chunk_and_a_short_one(precision):
    exact, length = Arithmetic(precision), TILE + 9
    q, k, v, b, a, dy = (draws(2 * TILE, width, seed=seed) for seed, width in enumerate((12, 12, 8, 1, 1, 8)))
    x = np.hstack([q / exact.length(q), k / exact.length(k), v, exact.sigmoid(b), -np.abs(a) * 0.05])
    x[length:], dy[length:] = 0, 0
    first, last_gradient = draws(12, 8, seed=7), draws(12, 8, seed=8)
    S, dS, ys, backwards, dxs = first, last_gradient, [], [], []
    for own in cuts(len(x), TILE):
        y, S, backward = chunk(exact, S, *np.hsplit(x[own], [12, 24, 32, 33]))
        ys.append(y)
        backwards.append((own, backward))
    for own, backward in reversed(backwards):
        dx, dS = backward(dy[own], dS)
        dxs.insert(0, dx)

    rule, lengths = DeltaRule(1, 1, 12, 8, precision == "bfloat16"), np.array([length])
    x, dy, first, last_gradient = map(torch.from_numpy, (x[:length], dy[:length], first, last_gradient))
    found = rule.scan(x, lengths, first[None, None])
    assert same(found.y_NO, np.vstack(ys)[:length])
    assert same(found.states[0, 0], S)
    found = rule.scan_backward(found.saved, lengths, dy, last_gradient[None, None])
    assert same(found[0], np.vstack(dxs)[:length])
    assert same(found[1][0, 0], dS)
