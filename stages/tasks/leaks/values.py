"""An answer that is one number or expression, found by its value."""

import operator
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.arithmetic import Number, Values, apply, context, equal, number, overlap, symbol
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import announced, asserted
from rshd.stages.tasks.leaks.incidental import incidental
from rshd.stages.tasks.leaks.key import Key, givens
from rshd.stages.tasks.leaks.passage import Passage, content
from rshd.stages.tasks.leaks.restating import restated
from rshd.stages.tasks.leaks.steps import worded_steps

MAX_SOURCES = 8
"""Places in the problem that a restated given is compared with."""
CONVERTED = "states the answer in another unit"
UNITS = (
    {"cents?": 1, "dollars?": 100},
    {"pence": 1, "pounds?": 100},
    {"seconds?|secs?": 1, "minutes?|mins?": 60, "hours?|hrs?": 3600},
    {"mm|millimet..s?": 1, "cm|centimet..s?": 10, "m|met..s?": 1000, "km|kilomet..s?": 10**6},
    {"g|grams?": 1, "kg|kilograms?": 1000},
    {"ml|millilit..s?": 1, "l|lit..s?": 1000},
    {"inch(?:es)?": 1, "feet|foot|ft": 12, "yards?": 36},
)


def _converted(key: Key, note: Passage, term: Term) -> Values:
    """Its values in the unit that the problem asks for, where it is given in another."""
    dollars = note.text[: note.tokens[term.first].start].endswith("$")
    unit = "dollars" if dollars else note.after(term.last).partition(" ")[0]
    wanted = f"{key.question} {key.answer.text.lower()}" + " dollars" * ("$" in key.statement)
    return tuple(
        value * size / other
        for sizes in UNITS
        for name, size in sizes.items()
        if unit and re.fullmatch(name, unit)
        for other_name, other in sizes.items()
        if other != size and re.search(rf"\b(?:{other_name})\b", wanted)
        for value in term.values
    )


def _targets(key: Key, answer: Term) -> Values:
    values, text = answer.values, key.answer.text
    if re.search(r"percent|%", key.question) and "%" not in text:
        values += tuple(value / 100 for value in answer.values)
    if key.answer.after(answer.last).startswith("degrees"):
        values += tuple(value * symbol("pi") / 180 for value in answer.values)
    if re.fullmatch(r"[\d.]+[msgNJWVAL]", text) and answer.parts:
        values += answer.parts[0].values
    return values


def _last_place(passage: Passage, term: Term) -> Number | None:
    """One unit of the last digit, for a decimal or percentage with at least two significant digits."""
    text = "".join(token.text for token in passage.tokens[term.first : term.last + 1] if token.text not in "({})")
    written = re.fullmatch(r"-?([\d,]*)\.?(\d*)(%?)", text)
    if not written or not (written[2] or written[3]) or len((written[1] + written[2]).lstrip("0")) < 2:
        return None
    return number(10) ** -(len(written[2]) + 2 * len(written[3]))


def _rounds(passage: Passage, short: Term, exact: Values, spare: int) -> bool:
    """`short` is one of `exact` rounded, cut or worked with pi as 3.14, and over `spare` digits were lost."""
    place = _last_place(passage, short)
    if place is None or not short.values:
        return False
    near = [value for value in exact if abs(value - short.values[0]) < max(place, abs(value) / 1500)]
    shifted = [value / place * 10**spare for value in near]
    return any(not equal(value, context().nint(value)) for value in shifted)


def _form(passage: Passage, term: Term) -> list[str]:
    """What a restatement keeps. "9 * 7" does not restate "9 rows of 7", nor "$20" restate "20%"."""
    tokens = passage.tokens[term.first : term.last + 1]
    link = [token.text.lower() for token in tokens if token.kind is Kind.WORD][-1:]
    percent = ["%"] * (tokens[-1].text == "%")
    return sorted(str(token.values[:1]) for token in passage.operands(term)) + link + percent


def _candidates(passage: Passage) -> Iterator[Term]:
    for term in passage.terms:
        yield from term.walk()
    yield from worded_steps(passage)


def _reason(key: Key, note: Passage, term: Term, answer: Term, targets: Values) -> str:
    if overlap(term.values, targets):
        return "states the answer" if len(note.operands(term)) == 1 else "an expression equals the answer"
    if term.symbolic or answer.symbolic:
        return ""
    if _rounds(note, term, targets, spare=0) or _rounds(key.answer, answer, term.values, spare=2):
        return "states the answer, rounded"
    return CONVERTED if overlap(_converted(key, note, term), targets) else ""


def value_leak(key: Key, note: Passage, answer: Term) -> Leak | None:
    targets = _targets(key, answer)
    sources: list[tuple[list[str], Term]] | None = None
    for term in _candidates(note):
        reason = _reason(key, note, term, answer, targets)
        if not reason or incidental(key, note, term):
            continue
        if sources is None:
            statement = givens(key.statement)
            same = (given for given in _candidates(statement) if _reason(key, statement, given, answer, targets))
            sources = [(_form(statement, given), given) for given in islice(same, MAX_SOURCES)]
        form = _form(note, term)
        alike = [given for other, given in sources if other == form]
        # In "how many minutes are in 3 hours?" the given is the answer in another unit.
        if not (alike and reason == CONVERTED) and not restated(key, note, term, alike):
            return note.leak(term, reason)
    return _ordinal_leak(key, note, targets)


def _ordinal_leak(key: Key, note: Passage, targets: Values) -> Leak | None:
    """The words "the twelfth day" answer "on which day?"; "your third line" answers nothing."""
    for at, token in enumerate(note.tokens):
        if token.kind is Kind.ORDINAL and overlap(token.values, targets):
            term, noun = Term(at, at, token.values), note.after(at).partition(" ")[0]
            sought = re.match(r"(?:which|what) (?!is)(\w+)", key.question)
            named = sought and content(noun) & content(sought[1])
            if named or token.values[0] > 10 or (not noun and asserted(note, term)):
                given = any(other.text == token.text for other in givens(key.statement).tokens)
                if not given or announced(note, term):
                    return note.leak(term, "states the answer as an ordinal")
    return None


def equations(passage: Passage) -> Iterator[Term]:
    """Each equation with variables, valued as the difference of its sides, either way round."""
    for left, right in pairwise(passage.terms):
        if (left.symbolic or right.symbolic) and passage.between(left, right) == "=":
            difference = apply(operator.sub, left.values, right.values)
            yield Term(left.first, right.last, difference + apply(operator.neg, difference), symbolic=True)


def equation_leak(key: Key, note: Passage) -> Leak | None:
    for answer in islice(equations(key.answer), MAX_SOURCES):
        for term in equations(note) if len(key.answer.operands(answer)) > 2 else ():
            if overlap(term.values, answer.values):
                given = "".join(note.source(term).split()) in "".join(key.statement.split())
                if not given or announced(note, term):
                    return note.leak(term, "an equation is the answer, rearranged")
    return None
