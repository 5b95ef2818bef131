"""Equality of expressions, tuples, sets, matrices and relations, through math-verify's parser and sympy.

math-verify compares numbers to six decimal places, so it is left only the inequalities.
"""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, NormalizationConfig, latex2sympy
from math_verify.grader import (
    is_assignment_relation,
    is_equation,
    is_relation,
    sympy_expr_eq,
    take_last_relation,
)

from rshd.stages.tasks.answers import numbers

_NORMALIZATION = NormalizationConfig(malformed_operators=True, nits=True, boxed="none")
# Variables are set to these in turn: small and large, of both signs, and none of them special.
_POINTS = ((37, 101), (-211, 89), (1319, 97), (-53, 139), (467, 151), (-1709, 83), (109, 67))
_TRIALS = 5
_CHANGES_NOTHING = 1e-12


@cache
def warm_up() -> None:
    """The parser builds its tables on first use."""
    equal(r"\frac{\sqrt{2}}{2} + x^2", r"(1, 2.5]")


def equal(reference: str, answer: str) -> bool:
    gold, given = _parse(reference), _parse(answer)
    if gold is None or given is None:
        return False
    return _same(gold, given) or _rounded(gold, answer) or _rounded(given, reference)


@lru_cache(maxsize=1024)
def _parse(text: str) -> Any:
    # In a bracket "1,234" is two items, which the parser would take for one number.
    if re.fullmatch(r"(?:[(\[]|\\\{)[^ ]*", text) and ",000" not in text:
        text = text.replace(",", ", ")
    try:
        parsed = latex2sympy(
            text,
            is_real=True,
            normalization_config=_NORMALIZATION,
            conversion_config=ConversionConfig(lowercase_symbols=False),
        )
    except Exception:
        # The parser raises plain Exception for text that is not maths.
        return None
    return parsed if isinstance(parsed, sympy.Basic | sympy.MatrixBase) else None


def _exact(value: Any) -> Any:
    """With decimals as the fractions that were written, and `i` as the imaginary unit."""
    written = {number: sympy.Rational(str(number)) for number in value.atoms(sympy.Float)}
    imaginary = {symbol: sympy.I for symbol in value.atoms(sympy.Symbol) if symbol.name == "i"}
    return value.xreplace(written | imaginary).doit()


def _same(gold: Any, given: Any) -> bool:
    if isinstance(gold, sympy.MatrixBase) or isinstance(given, sympy.MatrixBase):
        return _same_matrix(gold, given)
    if is_equation(given) and not is_relation(gold):
        return _same(gold, take_last_relation(given).rhs)
    if is_assignment_relation(gold) and not is_relation(given):
        return _same(take_last_relation(gold).rhs, given)
    if is_relation(gold) or is_relation(given):
        return _same_relation(gold, given)
    if isinstance(gold, sympy.Union) and isinstance(given, sympy.FiniteSet) and all(map(is_relation, given.args)):
        return len(gold.args) == len(given.args) and _covers(gold.args, given.args) and _covers(given.args, gold.args)
    one, other = _ordered(gold), _ordered(given)
    if one is not None and other is not None:
        return _same_in_order(one, other)
    if isinstance(gold, sympy.Interval) and isinstance(given, sympy.Interval):
        return gold.args[2:] == given.args[2:] and _same_in_order(gold.args[:2], given.args[:2])
    for container in (sympy.FiniteSet, sympy.Union):
        if isinstance(gold, container) and isinstance(given, container):
            return _covers(gold.args, given.args) and _covers(given.args, gold.args)
    if isinstance(gold, sympy.Expr) and isinstance(given, sympy.Expr):
        return _same_value(_exact(gold), _exact(given))
    if isinstance(gold, sympy.FiniteSet) and len(gold) == 1:
        return _same(gold.args[0], given)
    if isinstance(given, sympy.FiniteSet) and len(given) == 1:
        return _same(gold, given.args[0])
    if isinstance(gold, sympy.Set) and isinstance(given, sympy.Set):
        return bool(_exact(gold).symmetric_difference(_exact(given)).is_empty)
    return bool(gold == given)


def _ordered(value: Any) -> Sequence[Any] | None:
    """The items of a tuple. The parser reads "(1, 2)" as an open interval and "(2, 1)" as a pair."""
    if isinstance(value, sympy.Interval) and value.left_open and value.right_open:
        return [value.start, value.end]
    return list(value) if isinstance(value, sympy.Tuple) else None


def _same_in_order(golds: Sequence[Any], givens: Sequence[Any]) -> bool:
    return len(golds) == len(givens) and all(map(_same, golds, givens))


def _covers(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return all(any(_same(this, that) for this in these) for that in those)


def _same_matrix(gold: Any, given: Any) -> bool:
    gold, given = gold.doit(), given.doit()
    if isinstance(gold, sympy.MatrixBase) and isinstance(given, sympy.MatrixBase):
        return gold.shape == given.shape and _same_in_order(list(gold), list(given))
    matrix, other = (gold, given) if isinstance(gold, sympy.MatrixBase) else (given, gold)
    if is_equation(other):
        return _same(matrix, take_last_relation(other).rhs)
    return 1 in getattr(matrix, "shape", ()) and _same_in_order(list(matrix), _ordered(other) or ())


def _same_relation(gold: Any, given: Any) -> bool:
    if isinstance(gold, sympy.Eq) and isinstance(given, sympy.Eq):
        if gold.lhs == given.lhs:
            return _same(gold.rhs, given.rhs)
        if all(isinstance(side, sympy.Expr) for side in (*gold.args, *given.args)):
            one, other = (_exact(equation.lhs - equation.rhs) for equation in (gold, given))
            ratio = sympy.simplify(one / other)
            return bool(ratio.is_number and ratio.is_finite and ratio != 0)
    if not all(is_relation(side) or isinstance(side, sympy.Set) for side in (gold, given)):
        return False
    return bool(sympy_expr_eq(gold, given, float_rounding=30, numeric_precision=60, allow_set_relation_comp=True))


def _same_value(gold: Any, given: Any) -> bool:
    if gold.has(sympy.nan, sympy.zoo) or given.has(sympy.nan, sympy.zoo):
        return False
    if gold == given or gold.has(sympy.MatrixBase) or given.has(sympy.MatrixBase):
        return bool(gold == given)
    difference = gold - given
    symbols = sorted(difference.free_symbols, key=str)
    for trial in range(_TRIALS if symbols else 1):
        points = (sympy.Rational(*_POINTS[(trial + 2 * n) % len(_POINTS)]) + n // 7 for n in range(len(symbols)))
        vanishes = _vanishes(difference.subs(dict(zip(symbols, points, strict=True))))
        if vanishes is None:
            return bool(sympy.simplify(difference) == 0)
        if not vanishes:
            return False
    return True


def _vanishes(value: Any) -> bool | None:
    """Whether a constant is zero, at any scale: only a true value stays put when the precision doubles."""
    if value.is_Rational:
        return bool(value == 0)
    coarse, fine = value.evalf(30, maxn=200), value.evalf(60, maxn=400)
    if not all(part.is_Number and part.is_finite for part in fine.as_real_imag()):
        return None
    return bool(fine.is_zero or abs(coarse - fine) > abs(fine) * _CHANGES_NOTHING)


def _rounded(value: Any, text: str) -> bool:
    """Whether the text is a long decimal form of an irrational or repeating value."""
    decimal = numbers.read(text)
    if not (decimal and decimal.step and isinstance(value, sympy.Expr) and not value.is_Matrix):
        return False
    value = _exact(value)
    if value.is_Rational:
        return numbers.equal(numbers.Number(Fraction(value.p, value.q)), decimal)
    error = abs(value - sympy.Rational(decimal.value)).evalf(30)
    return bool(error.is_Float and error < sympy.Rational(decimal.step))
