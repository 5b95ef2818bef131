"""The functions of docs/arithmetic.md, under its names, written from that page alone. Rows lie along the last axis."""

import hashlib
import math
from typing import NamedTuple

import mpmath
import numpy as np

LN2, LOG2E, TAU = 0.6931471805599453, 1.4426950408889634, 6.283185307179586
BLOCK, TILE = 2048, 64
PRECISIONS = {
    "bfloat16": (np.float32, 2**12, 2**9, 2**17, 4),
    "float32": (np.float32, 2**26, 2**23, 2**46, 8),
    "float64": (np.float64, 2**26, 2**23, 2**46, 8),
}


class Quantised(NamedTuple):
    integers: np.ndarray
    scale: np.ndarray


def rounded(x):
    return np.rint(x).astype(np.int64)


def row_sum(integers):
    return integers.sum(-1, keepdims=True)


def cuts(count, size):
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def poly(x, c):
    result = x.dtype.type(c[-1])
    for coefficient in reversed(c[:-1]):
        result = result * x + x.dtype.type(coefficient)
    return result


def log(x):
    half, exponent = np.frexp(x)
    m, e = half * 2, exponent - 1
    r = (m - 1) / (m + 1)
    return r * poly(r * r, [2 / k for k in range(1, 24, 2)]) + e * LN2


def sine(t):
    s = [1.0]
    for k in range(1, 9):
        s.append(-s[-1] / ((2 * k + 1) * 2 * k))
    h = np.rint(t * 2)
    a = (t - h * 0.5) * TAU
    return poly(a * a, s) * a * np.where(h % 2, -1, 1)


def key_of(name):
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big")


def uniform(key, t):
    z = (key + (t + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (((z ^ z >> 31) >> 12) + 0.5) / 2**52


def draw(m, key, t):
    return int(np.argmax(m.cumsum() > math.floor(uniform(key, t) * int(m.sum()))))


def logprobs(d, m):
    return (d.astype(np.float64) * LN2 - log(row_sum(m) / 2**32)).astype(np.float32) + 0


def entropy(d, m):
    M = np.float64(row_sum(m))
    return np.float32(-row_sum(rounded(m.astype(d.dtype) * d)) / M * LN2 + log(M / 2**32)) + 0


def frequencies(theta, pairs):
    with mpmath.workprec(200):
        return np.float32([float(mpmath.mpf(theta) ** (mpmath.mpf(-i) / pairs)) for i in range(pairs)])


class Arithmetic:
    """What depends on the precision. NumPy rounds a Python float to F when it meets an array: the page's brackets."""

    def __init__(self, precision):
        self.precision = precision
        self.F, self.NORM, self.LARGEST, self.MASS, self.DEGREE = PRECISIONS[precision]

    def bf(self, x):
        if self.precision != "bfloat16":
            return x
        bits = x.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)

    def sqrt(self, x):
        return self.F(np.sqrt(np.float32(x)))

    def top(self, x):
        return np.maximum(np.abs(x).max(-1, keepdims=True), 2.0**-80)

    def total(self, x):
        top = self.top(x)
        return self.F(row_sum(rounded(x * (1 / top * 2**30)))) * (top * 2.0**-30)

    def length(self, x):
        top = self.top(x)
        y = x * (1 / top * 2**15)
        return self.sqrt(self.F(row_sum(rounded(y * y)))) * (top * 2.0**-15)

    def pow2(self, n):
        return np.where(n < -60, 0, np.ldexp(self.F(1), np.maximum(n, -60).astype(np.int32)))

    def exp2(self, x, degree=None):
        c = [1.0]
        for k in range(1, (degree or self.DEGREE) + 1):
            c.append(c[-1] * LN2 / k)
        return poly(x - np.rint(x), c) * self.pow2(np.rint(x))

    def sigmoid(self, x, degree=None):
        return 1 / (self.exp2(np.minimum(x * -LOG2E, 60), degree) + 1)

    def tanh(self, x):
        return self.sigmoid(x * 2, 8) * 2 - 1

    def quantised(self, x, scale):
        return Quantised(self.bf(np.rint(x * (1 / scale))).astype(np.int64), scale)

    def by_length(self, x):
        return self.quantised(x, np.maximum(self.length(x), 2.0**-80) * (1 / (253 / 256 * self.NORM)))

    def by_largest(self, x):
        return self.quantised(x, self.top(x) / self.LARGEST)

    def times(self, A, B, bf=True):
        n, results = A.shape[-1], []
        for block in cuts(n, math.ceil(n / math.ceil(n / BLOCK))):
            a, b = self.by_length(A[:, block]), self.by_length(B[:, block])
            product = self.F(a.integers @ b.integers.T)
            results.append((self.bf(product) if bf else product) * a.scale * b.scale.T)
        return sum(results[1:], results[0])

    def dot(self, a, b):
        a, b = self.by_length(a), self.by_length(b)
        return self.F(a.integers @ b.integers.mT) * (a.scale * b.scale.mT)

    def mix(self, w, vecs):
        vecs = self.by_largest(vecs)
        u = self.by_largest(w * vecs.scale.mT)
        return self.bf(self.F(u.integers @ vecs.integers)) * u.scale

    def rotary(self, positions, frequency):
        t = np.float64(np.float32(positions)[:, None] * frequency) * (1 / TAU)
        return self.F(sine(t + 0.25)), self.F(sine(t))

    def attention(self, q, k, v, scale):
        """Causal, for the last queries of a sequence. Returns the result and its backward pass."""
        sees = np.tri(q.shape[-2], k.shape[-2], k.shape[-2] - q.shape[-2], dtype=bool)
        e = np.where(sees, self.dot(q, k) * (float(np.float32(scale)) * LOG2E), -(2**30))
        tiles = cuts(k.shape[-2], TILE)
        out, mass, peak = 0, 0, self.F(-(2**29))
        for tile in tiles:
            higher = np.maximum(peak, np.ceil(e[..., tile].max(-1, keepdims=True)))
            w, fade = self.exp2(e[..., tile] - higher), self.pow2(peak - higher)
            out = out * fade + self.mix(w, v[..., tile, :])
            mass = mass * fade + self.F(row_sum(rounded(w * self.MASS))) / self.MASS
            peak = higher
        y = out / mass

        def backward(dy, unit):
            """dq, and the sums of the integer terms of dk and dv."""

            def terms(w, vecs):
                mixed = (self.mix(w[..., span, :].mT, vecs[..., span, :]) for span in cuts(q.shape[-2], TILE))
                return sum(rounded(np.clip(one * (1 / unit), -(2**46), 2**46)) for one in mixed)

            p = self.exp2(e - peak) * (1 / mass)
            g = p * (self.dot(dy, v) - self.total(y * dy)) * float(np.float32(scale))
            return sum(self.mix(g[..., tile], k[..., tile, :]) for tile in tiles), terms(g, q), terms(p, dy)

        return y, backward

    def masses(self, logits, T):
        x = logits * (LOG2E / T)
        d = x - x.max(-1, keepdims=True)
        return d, rounded(self.exp2(d) * 2**32)

    def norm(self, tensors):
        lengths = [length for tensor in tensors for length in self.length(tensor).ravel().tolist()]
        return math.sqrt(math.fsum(length * length for length in lengths))
