"""Arithmetic that is bounded in cost and, being done in software, the same on every machine."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache
from hashlib import sha256
from itertools import islice, product
from typing import Any, TypeAlias

from mpmath.ctx_mp import MPContext

Number: TypeAlias = Any
"""A Fraction for as long as the value is rational; then an mpmath number, whose classes cannot be named."""
Values: TypeAlias = tuple[Number, ...]
"""What a piece of text says, then what else its writer may have meant. NaN is undefined or too large."""

MAX_VALUES = 4
MAX_BITS = 2**15
"""A value that takes more is not worked out. It can still match as text."""
MAX_FACTORIAL = 3000
_CHEAP = ("sqrt", "abs", "floor", "ceil", "ln", "log")
"""Any other function takes longer as its argument grows."""
WORKING_DIGITS, TRUSTED_DIGITS = 80, 60
POINT_SIZES = (1, 0.3, 13, 0.4, 7, 29, 2)
"""Formulas are compared at these points, at which each variable is between one and two times that size."""


@cache
def context() -> Any:
    """Our own, so that a grader which changes mpmath's global precision cannot change a verdict."""
    own = MPContext()
    own.dps = WORKING_DIGITS
    return own


def inexact(value: Number) -> Number:
    return context().convert(value)


@lru_cache(maxsize=4096)
def symbol(name: str, point: int = 0) -> Number:
    """A variable stands for a fixed, arbitrary number: equivalent expressions then have equal values."""
    if constant := {"pi": "pi", "e": "e", "i": "j", "infinity": "inf", "inf": "inf"}.get(name):
        return +getattr(context(), constant)
    # All are positive at point 0 and negative at point 1. At some later one, any two letters differ in sign.
    negative = point == 1 or (point > 1 and ord(name[0]) >> (point - 2) & 1)
    digest = sha256(f"{name} {point // 2}".encode(errors="replace")).digest()
    return (1 + inexact(int.from_bytes(digest[:8])) / 2**64) * POINT_SIZES[point] * (-1 if negative else 1)


def apply(operation: Callable[..., Number], *arguments: Values) -> Values:
    return tuple(_bounded(operation, *one) for one in islice(product(*arguments), MAX_VALUES))


def _bounded(operation: Callable[..., Number], *arguments: Number) -> Number:
    exact = operation in (power, root) or all(type(value) is Fraction for value in arguments)
    try:
        result = operation(*(arguments if exact else map(inexact, arguments)))
        if result and not infinite(result):
            _at_most(MAX_BITS, _bits(result))
    except (ArithmeticError, ValueError):
        return context().nan
    return result


def infinite(value: Number) -> bool:
    return type(value) is not Fraction and context().isinf(value)


def undefined(value: Number) -> bool:
    return type(value) is not Fraction and context().isnan(value)


def _bits(value: Number) -> Number:
    return max(map(int.bit_length, value.as_integer_ratio())) if type(value) is Fraction else context().mag(value)


def _at_most(limit: int, value: Number) -> Number:
    if not abs(value) <= limit:
        raise OverflowError
    return value


def _negligible(value: Number, beside: Number) -> bool:
    return type(value) is not Fraction and abs(value) * 10**TRUSTED_DIGITS < abs(inexact(beside))


def add(one: Number, other: Number) -> Number:
    """What is left when irrational terms cancel is rounding error, and so is 0."""
    return Fraction(0) if _negligible(total := one + other, beside=one) else total


def power(base: Number, exponent: Number) -> Number:
    rational = type(_at_most(MAX_BITS, exponent)) is Fraction
    if rational and exponent.denominator == 1:
        _at_most(MAX_BITS, (_bits(base) - 1 if base else 0) * exponent.numerator)
        return base**exponent.numerator
    if rational and not base.imag and base.real < 0 and exponent.denominator % 2:
        # The cube root of -8 is -2.
        return power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
    return inexact(base) ** inexact(exponent)


def root(index: Number, value: Number) -> Number:
    return power(value, 1 / index)


def factorial(value: Number) -> Number:
    whole = type(_at_most(MAX_FACTORIAL, value)) is Fraction and value.denominator == 1
    return Fraction(math.factorial(int(value))) if whole else context().factorial(value)


def choose(total: Number, taken: Number) -> Number:
    return apply(lambda a, b, c: a / b / c, *((factorial(one),) for one in (total, taken, total - taken)))[0]


def function(name: str, value: Number) -> Number:
    own_name = {"abs": "fabs", "log": "log10"}.get(name, name.replace("arc", "a"))
    result = getattr(context(), own_name)(value if name in _CHEAP else _at_most(1000, value))
    # The sine of pi is 0.
    return inexact(0) if name != "exp" and _negligible(result, beside=min(1, abs(value))) else result


def equal(one: Number, other: Number) -> bool:
    """Exactly for rationals, and otherwise to the trusted digits, so that sqrt(8) is 2 sqrt(2)."""
    if type(one) is type(other) is Fraction:
        return bool(one == other)
    one, other = inexact(one), inexact(other)
    return bool(one == other or _negligible(one - other, beside=one))


def overlap(ones: Values, others: Values) -> bool:
    return any(equal(one, other) for one in ones for other in others)
