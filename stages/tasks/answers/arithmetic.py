"""Arithmetic that is bounded in cost and, being done in software, the same on every machine."""

import math
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from itertools import islice, product
from typing import Any, TypeAlias

from mpmath.ctx_mp import MPContext

Number: TypeAlias = Any
"""A real or complex mpmath number. Its classes are made by the context, so they cannot be named."""
Values: TypeAlias = tuple[Number, ...]
"""What a piece of text may stand for: two values with ±, none when it is undefined or too large."""

MAX_VALUES = 4
MAX_BITS = 4096
"""A value above 2^4096, or below its reciprocal, is not worked out. It can still match as text."""


@cache
def context() -> Any:
    """Our own, so that a grader which changes mpmath's global precision cannot change a verdict."""
    own = MPContext()
    own.dps = 40
    return own


def number(text: str | int) -> Number:
    return context().mpf(text)


def symbol(name: str) -> Number:
    """A variable stands for a fixed, arbitrary number: equivalent expressions then have equal values."""
    if name in ("pi", "e", "i", "infinity"):
        return +getattr(context(), {"i": "j", "infinity": "inf"}.get(name, name))
    return 1 + number(int.from_bytes(sha256(name.encode(errors="replace")).digest()[:8])) / 2**64


def apply(operation: Callable[..., Number], *arguments: Values) -> Values:
    results = []
    for combination in islice(product(*arguments), MAX_VALUES):
        try:
            result = operation(*combination)
        except (ArithmeticError, ValueError):
            continue
        if not result or context().isinf(result) or abs(context().mag(result)) <= MAX_BITS:
            results.append(result)
    return tuple(results)


def _at_most(limit: int, value: Number) -> Number:
    if not abs(value) <= limit:
        raise OverflowError
    return value


def _whole(value: Number) -> int:
    if not context().isint(_at_most(500, value)) or value.real < 0:
        raise ValueError
    return int(value.real)


def power(base: Number, exponent: Number) -> Number:
    return base ** _at_most(MAX_BITS, exponent)


def factorial(value: Number) -> Number:
    return number(math.factorial(_whole(value)))


def choose(total: Number, taken: Number) -> Number:
    return number(math.comb(_whole(total), _whole(taken)))


def function(name: str, value: Number) -> Number:
    limited = value if name in ("sqrt", "cbrt", "ln", "log") else _at_most(1000, value)
    return getattr(context(), name.replace("arc", "a"))(limited)


def equal(one: Number, other: Number) -> bool:
    """To 20 significant digits, so that 1/2^99 is not 1/2^98 while sqrt(8) is 2 sqrt(2)."""
    return bool(one == other or abs(one - other) * 10**20 < min(abs(one), abs(other)))


def overlap(ones: Values, others: Values) -> bool:
    return any(equal(one, other) for one in ones for other in others)
