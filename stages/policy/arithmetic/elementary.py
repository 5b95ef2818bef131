"""Sums, roots and elementary functions. Sums are over the last axis, which they keep with length 1."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.route import in_loops, once

LN2 = 0.6931471805599453
LOG2E = 1.4426950408889634
TAU = 6.283185307179586
# Scales are at least this, so that their inverses are finite.
TINY = 2.0**-80
# Below 2 to this power, `exp2` gives 0. So no product of a few of its results is subnormal, which is slow.
LOWEST_POWER = -60
# float32 values in a CPU's widest register.
_LANES = 16


def inverse(x: Tensor) -> Tensor:
    """Not `1 / x`, which a compiler may turn into an approximate reciprocal."""
    return torch.ones_like(x) / x


def sqrt(x: Tensor) -> Tensor:
    """The float32 root of x as a float32. Vector libraries may miss a last bit, but not one 29 bits higher."""
    return x.float().double().sqrt().float().to(x.dtype)


def largest(x: Tensor) -> Tensor:
    return x.abs().amax(-1, keepdim=True).clamp_min(TINY)


def integer_sum(x: Tensor) -> Tensor:
    """Of values rounded to integers. Below 2**53 float64 holds every partial sum, so their order cannot matter."""
    if in_loops(x) and x.stride(-1) == 1 and x.shape[-1] % _LANES == 0:
        # The compiler's own sum over the lanes of a register takes longer than that of a short row.
        return in_order(once(x.round().unflatten(-1, (-1, _LANES)).sum(-2, dtype=torch.float64)).split(1, -1))
    return x.round().sum(-1, keepdim=True, dtype=torch.float64)


def total(x: Tensor) -> Tensor:
    """The sum, in units of 2**-30 of the largest term."""
    top = largest(x)
    return integer_sum(x * (inverse(top) * 2.0**30)).to(x.dtype) * (top * 2.0**-30)


def in_order(terms: Sequence[Tensor]) -> Tensor:
    """The elementwise sum, from the first term to the last."""
    value = terms[0]
    for term in terms[1:]:
        value = value + term
    return value


def length(x: Tensor) -> Tensor:
    """The L2 norm."""
    top = largest(x)
    scaled = x * (inverse(top) * 2.0**15)
    return sqrt(integer_sum(scaled * scaled).to(x.dtype)) * (top * 2.0**-15)


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule, from the constant term up."""
    value = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        value = (value + coefficient) * x
    return value + coefficients[0]


def exp2_coefficients(narrow: bool) -> list[float]:
    """Taylor's, to degree 4 or 8."""
    found = [1.0]
    for degree in range(1, 5 if narrow else 9):
        found.append(found[-1] * LN2 / degree)
    return found


def power_of_two(whole: Tensor) -> Tensor:
    """For whole numbers up to 127."""
    exponent = torch.where(whole >= LOWEST_POWER, whole + 127, 0.0).int()
    return (exponent << 23).view(torch.float32).to(whole.dtype)


def exp2(x: Tensor, narrow: bool) -> Tensor:
    """For finite x up to 127."""
    whole = x.round()
    return polynomial(x - whole, exp2_coefficients(narrow)) * power_of_two(whole)


def sigmoid(x: Tensor, narrow: bool) -> Tensor:
    return inverse(exp2((x * -LOG2E).clamp_max(-LOWEST_POWER), narrow) + 1)


def tanh(x: Tensor) -> Tensor:
    """In every precision with the long polynomial, since its callers multiply it by up to 50."""
    return sigmoid(x * 2, narrow=False) * 2 - 1


def log(x: Tensor) -> Tensor:
    """Of positive, normal float64 values, from the series of artanh. It is exactly 0 at 1."""
    # Not `frexp`, which the compiler fails on.
    exponent = (x.view(torch.int64) >> 52) - 1023
    mantissa = x * ((1023 - exponent) << 52).view(torch.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = polynomial(ratio * ratio, [2 / odd for odd in range(1, 24, 2)])
    return ratio * series + exponent.to(x.dtype) * LN2


def sine(turns: Tensor) -> Tensor:
    """Of float64 angles that are given in whole turns."""
    halves = (turns * 2).round()
    angle = (turns - halves * 0.5) * TAU
    coefficients = [1.0]
    for degree in range(3, 18, 2):
        coefficients.append(-coefficients[-1] / (degree * (degree - 1)))
    value = polynomial(angle * angle, coefficients) * angle
    return torch.where(halves.long() & 1 == 1, -value, value)
