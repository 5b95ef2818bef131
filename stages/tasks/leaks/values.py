"""An answer that is one number or expression, found by its value."""

import operator
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice, pairwise

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.arithmetic import Values, apply, context, equal, inexact, overlap
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind, last_place
from rshd.stages.tasks.answers.units import DIMENSIONS, unit
from rshd.stages.tasks.leaks.incidental import incidental
from rshd.stages.tasks.leaks.key import Key, givens
from rshd.stages.tasks.leaks.passage import Passage
from rshd.stages.tasks.leaks.restating import restated
from rshd.stages.tasks.leaks.steps import worded_steps

MAX_SOURCES = 8
"""Places in the problem that a restated given is compared with."""
CONVERTED = "states the answer in another unit"


def _converted(key: Key, note: Passage, term: Term) -> Values:
    """Its values in the unit that the problem asks for, where it is given in another."""
    dollars = note.text[: note.tokens[term.first].start].endswith("$")
    given = unit("dollar" if dollars else note.after(term.last).partition(" ")[0]) or ""
    sizes = next((sizes for sizes in DIMENSIONS if given in sizes), {})
    factors = tuple(Fraction(sizes[given], size) for names, size in sizes.items() if names in key.units)
    return apply(operator.mul, term.values[:1], factors)


def _targets(key: Key, answer: Term) -> Values:
    values = answer.values
    if "_" in key.answer.tokens[answer.last].text:
        # The value of 52_8 is what the problem gives. Its digits are the answer.
        return values[-1:]
    if re.search(r"percent|%", key.question):
        values += tuple(value / 100 for value in answer.values)
    return values


def _rounds(note: Passage, term: Term, targets: Values) -> bool:
    """It is a target rounded, cut short or worked with pi as 3.14."""
    place = last_place(note.tokens[term.first : term.last + 1], term.values[0], least=2)
    if place is None:
        return False
    near = [
        value for value in map(inexact, targets) if abs(value - inexact(term.values[0])) < max(place, abs(value) / 1500)
    ]
    return any(not equal(value / place, context().nint(value / place)) for value in near)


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
    # "The twelfth day" may be an answer; "your third line" is none.
    ordinals = (Term(at, at, token.values) for at, token in enumerate(passage.tokens) if token.kind is Kind.ORDINAL)
    yield from (term for term in ordinals if term.values[0] > 10)


def _reason(key: Key, note: Passage, term: Term, targets: Values) -> str:
    if overlap(term.values, targets):
        return "states the answer" if len(note.operands(term)) == 1 else "an expression equals the answer"
    if _rounds(note, term, targets):
        return "states the answer, rounded"
    return CONVERTED if overlap(_converted(key, note, term), targets) else ""


def value_leak(key: Key, note: Passage, answer: Term) -> Leak | None:
    targets = _targets(key, answer)
    sources: list[tuple[list[str], Term]] | None = None
    for term in _candidates(note):
        reason = _reason(key, note, term, targets)
        if not reason or incidental(key, note, term):
            continue
        if sources is None:
            statement = givens(key.statement)
            same = (given for given in _candidates(statement) if _reason(key, statement, given, targets))
            sources = [(_form(statement, given), given) for given in islice(same, MAX_SOURCES)]
        form = _form(note, term)
        alike = [given for other, given in sources if other == form]
        # In "how many minutes are in 3 hours?" the given is the answer in another unit.
        if not (alike and reason == CONVERTED) and not restated(key, note, term, alike):
            return note.leak(term, reason)
    return None


def equations(passage: Passage) -> Iterator[Term]:
    """Each equation with variables, valued as the difference of its sides, either way round."""
    for left, right in pairwise(passage.terms):
        if (left.symbolic or right.symbolic) and passage.between(left, right) == "=":
            difference = apply(operator.sub, left.values, right.values)
            yield Term(left.first, right.last, difference + apply(operator.neg, difference), symbolic=True)


def equation_leak(key: Key, note: Passage) -> Leak | None:
    """The answer's equation, rearranged. "x = 5" is left to `value_leak`, and the problem's own equation passes."""
    answers = [one for one in islice(equations(key.answer), MAX_SOURCES) if len(key.answer.operands(one)) > 2]
    for term in equations(note) if answers else ():
        given = "".join(note.source(term).split()) in "".join(key.statement.split())
        if not given and any(overlap(term.values, answer.values) for answer in answers):
            return note.leak(term, "an equation is the answer, rearranged")
    return None
