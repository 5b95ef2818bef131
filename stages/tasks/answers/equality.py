"""Whether two answers are the same list, tuple, interval, matrix, relation, value or text."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from operator import sub, truediv

from rshd.stages.tasks.answers.arithmetic import POINT_SIZES, Number, apply, equal, inexact, undefined
from rshd.stages.tasks.answers.quantity import Tokens, is_text, read, split_unit, value, written
from rshd.stages.tasks.answers.tokens import Kind, Token, last_place, tokenise, with_decimal_points

SIGNIFICANT_DIGITS = 6
"""A decimal needs this many to stand for a value that has no finite decimal form."""
_SEPARATORS = (",", ";", "and", "or", "∪")
_EQUALS, _LESS, _GREATER = {"=", "∈"}, {"<", "≤"}, {">": "<", "≥": "≤"}
_CALCULATED = r"[-+/^\d]|^[a-z]+$"
_PUNCTUATION = r"[.(){}]|(?<!\d) | (?!\d)"
_IN_A_BASE = r"(\d[\dA-F.]*)_\d+"


def same(reference: str, answers: Sequence[str]) -> bool:
    """Whether the answers, taken together, are the reference."""
    gold = read(reference)
    single = not any(token.text in _SEPARATORS for token in gold)
    # Where one value is wanted, "3,5" is a decimal.
    given = [read(with_decimal_points(one) if single and "(" not in one else one, not single) for one in answers]
    return all(given) and _same(gold, [token for one in given for token in (Token(Kind.MARK, ","), *one)][1:])


def has_value(answer: str) -> bool:
    return not any(is_text(split_unit(item)[0]) for item in items(read(answer)))


def _outermost(tokens: Tokens) -> Iterator[int]:
    """The places of the tokens that no bracket holds, and of the outermost brackets."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token.kind is Kind.CLOSE
        if depth == 0:
            yield at
        depth += token.kind is Kind.OPEN


def _split(tokens: Tokens, separators: Collection[str]) -> tuple[list[Tokens], list[str]]:
    """The parts that are not empty, and the separators found."""
    cuts = [at for at in _outermost(tokens) if tokens[at].text in separators]
    parts = (tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True))
    return [part for part in parts if part], [tokens[at].text for at in cuts]


def items(tokens: Tokens) -> list[Tokens]:
    """The members of a list, set or union. One with ± is two."""
    if list(_outermost(tokens)) == [0, len(tokens) - 1] and tokens[0].text + tokens[-1].text == "{}":
        tokens = tokens[1:-1]
    return [
        [replace(token, text=sign) if token.text == "±" else token for token in part]
        for part in _split(tokens, _SEPARATORS)[0]
        for sign in ("+-" if any(token.text == "±" for token in part) else "+")
    ]


def _tuple(tokens: Tokens) -> tuple[list[Tokens], str, int]:
    """The entries of a tuple, interval or matrix, each times any factor before it; its brackets; and its rows."""
    outermost = list(_outermost(tokens))
    if len(outermost) < 2 or outermost[-1] != len(tokens) - 1 or tokens[-1].text not in ")]":
        return [], "", 0
    factor, opening, inner = tokens[: outermost[-2]], tokens[outermost[-2]], tokens[outermost[-2] + 1 : -1]
    entries, rows = _split(inner, (",", ";"))[0], len(_split(inner, (";",))[0])
    if factor:
        entries = [[*factor, opening, *entry, tokens[-1]] for entry in entries]
    # Only the brackets of a pair mean something: it may be an interval.
    return entries if len(entries) > 1 else [], opening.text + tokens[-1].text if len(entries) == 2 else "()", rows


def _same(gold: Tokens, given: Tokens) -> bool:
    if [token.text for token in gold] == [token.text for token in given]:
        return bool(gold)
    golds, givens = items(gold), items(given)
    if len(golds) != 1 or not givens:
        return len(golds) == len(givens) > 0 and _same_in_any_order(golds, givens)
    entries, brackets, _ = _tuple(golds[0])
    if brackets == "()" and len(entries) == len(givens) > 1:
        # "x = 1, y = 2" is the point (1, 2).
        return all(map(_same, entries, givens))
    return all(_same_item(golds[0], one) for one in givens)


def _same_in_any_order(golds: list[Tokens], givens: list[Tokens]) -> bool:
    for gold in golds:
        match = next((at for at, given in enumerate(givens) if _same_item(gold, given)), None)
        if match is None:
            return False
        del givens[match]
    return True


def _same_item(gold: Tokens, given: Tokens) -> bool:
    (gold_sides, gold_signs), (sides, signs) = _relation(gold), _relation(given)
    if gold_signs or signs:
        return bool(gold_sides and sides) and _same_relation(gold_sides, gold_signs, sides, signs)
    (gold_entries, gold_brackets, gold_rows), (entries, brackets, rows) = _tuple(gold), _tuple(given)
    if gold_entries or entries:
        # A tuple may stand for a column.
        shaped = gold_rows == rows or {gold_rows, rows} == {1, len(entries)}
        alike = shaped and gold_brackets == brackets and len(gold_entries) == len(entries)
        return alike and all(map(_same, gold_entries, entries))
    return _same_quantity(gold, given)


def _relation(tokens: Tokens) -> tuple[list[Tokens], list[str]]:
    """The sides and the signs between them, with `a > b` as `b < a`."""
    sides, signs = _split(tokens, {*_EQUALS, *_LESS, *_GREATER})
    if signs and set(signs) <= set(_GREATER):
        return sides[::-1], [_GREATER[sign] for sign in reversed(signs)]
    return sides, signs


def _same_relation(gold: list[Tokens], gold_signs: list[str], given: list[Tokens], signs: list[str]) -> bool:
    equations = {*gold_signs, *signs} <= _EQUALS
    if gold_signs and signs and equations and _same(gold[0], given[0]):
        return _same(gold[-1], given[-1])
    if gold_signs and signs and (equations or (gold_signs == signs and len(signs) == 1)):
        # Rearranged, one is a multiple of the other; for an inequality, a positive one.
        first, *others = (_ratio(gold, given, point) for point in range(len(POINT_SIZES)))
        return all(equal(first, other) for other in others) and bool(first if equations else first.real > 0)
    # "x = 5" and "f(x) = 5" are answered by 5, but "x + y = 5" is not.
    named = len(gold[0]) == 1 or not re.search(_CALCULATED, written(gold[0]))
    return (named or not set(gold_signs) & _EQUALS) and _same(_solved(gold, gold_signs), _solved(given, signs))


def _ratio(gold: list[Tokens], given: list[Tokens], point: int) -> Number:
    differences = (apply(sub, (value(sides[0], point),), (value(sides[-1], point),)) for sides in (gold, given))
    return apply(truediv, *differences)[0]


def _solved(sides: list[Tokens], signs: list[str]) -> Tokens:
    """The last side of an equation, or the interval that inequalities give for a lone variable."""
    if set(signs) <= _EQUALS:
        return sides[-1]
    unknown = [len(side) == 1 and side[0].kind is Kind.VARIABLE for side in sides]
    if unknown == [True, False]:
        sides, signs = [tokenise("-∞"), *sides], ["<", *signs]
    elif unknown == [False, True]:
        sides, signs = [*sides, tokenise("∞")], [*signs, "<"]
    if unknown.count(True) != 1 or len(sides) != 3 or len(signs) != 2 or not set(signs) <= _LESS:
        return []
    opening, comma, closing = tokenise("[("[signs[0] == "<"] + "," + "])"[signs[1] == "<"])
    return [opening, *sides[0], comma, *sides[2], closing]


def _same_quantity(gold: Tokens, given: Tokens) -> bool:
    if is_text(gold) or is_text(given):
        one, other = (re.sub(_PUNCTUATION, "", written(side).casefold()) for side in (gold, given))
        if one == other and (is_text(split_unit(gold)[0]) or written(gold) == written(given)):
            return True
    (gold, gold_unit), (given, unit) = split_unit(gold), split_unit(given)
    # Beside a formula, "ab" is a product. Beside another word it never is, or "no" would equal "on".
    if (gold_unit and unit and gold_unit != unit) or (is_text(gold) and is_text(given)):
        return False
    if based := re.fullmatch(_IN_A_BASE, written(gold)):
        # The problem names the base, so the digits alone will do, and the same value in another base will not.
        return written(given) in based.group(0, 1)
    if (gold[-1].text == "%") != (given[-1].text == "%"):
        # 25% is 25 as well as 0.25.
        bare = ([token for token in side if token.text != "%"] for side in (gold, given))
        return _same_value(gold, given) or _same_value(*bare)
    return written(gold) == written(given) or _same_value(gold, given)


def _same_value(gold: Tokens, given: Tokens) -> bool:
    varies = any(token.kind in (Kind.VARIABLE, Kind.WORD) for token in (*gold, *given))
    compared = False
    for point in range(len(POINT_SIZES) if varies else 1):
        one, other = value(gold, point), value(given, point)
        if not (undefined(one) and undefined(other)):
            if not (equal(one, other) or _rounded(one, given, other) or _rounded(other, gold, one)):
                return False
            compared = True
    return compared


def _rounded(exact: Number, tokens: Tokens, decimal: Number) -> bool:
    terminates = type(exact) is Fraction and pow(10, exact.denominator.bit_length(), exact.denominator) == 0
    place = None if terminates else last_place(tokens, decimal, SIGNIFICANT_DIGITS)
    # The margin keeps rounding error from deciding the case of exactly one unit.
    return place is not None and abs(inexact(exact) - inexact(decimal)) < place * 0.999999
