"""Last steps that are told in words: "divide 84 by 2", "the sum of 120 km and 135 km", "double 21"."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise, takewhile
from typing import NamedTuple

from rshd.stages.tasks.answers.arithmetic import Number, apply
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind, with_decimal_points
from rshd.stages.tasks.leaks.incidental import SMALL
from rshd.stages.tasks.leaks.passage import Passage


class Wording(NamedTuple):
    operation: Callable[[Number, Number], Number]
    lead: str
    """Comes before the first number: "divide"."""
    link: str
    """Must then come between the two: "by"."""
    alone: str
    """Is enough between the two, with no lead: "out of"."""


NEVER = "(?!)"
AMONG, OUT_OF = "by|and|among|between|into|to|over", "/|divided?|over|out of|in$|^of(?: the)?$|split|shared"
ADD = Wording(operator.add, r"add\w*|sum|total\w*|combin\w+|increas\w+", "and|to|with|by", r"plus|add\w*|more than")
MULTIPLY = Wording(operator.mul, r"multipl\w+|product|scal\w+", "by|and|with", r"\*|times|multipl\w+|of|at")
TWO_NUMBERS = (
    ADD,
    MULTIPLY,
    Wording(operator.sub, r"reduc\w+|decreas\w+|difference", "by|and", r"-|minus|less|subtract|take|remove"),
    Wording(lambda a, b: b - a, r"subtract\w*|tak\w+|remov\w+|deduct\w*", "from|off", "(?:less|fewer) than|short of"),
    Wording(operator.truediv, r"divi\w+|split\w*|shar\w+|quotient|ratio", AMONG, OUT_OF),
    Wording(lambda a, b: a + b / 100, NEVER, NEVER, "^dollars?(?: and)?$"),
)
# The change, and the words before a number that call for it.
ONE_NUMBER: tuple[tuple[Callable[[Number], Number], str], ...] = (
    (lambda a: a * 2, r"doubl\w+|twice"),
    (lambda a: a * 3, r"tripl\w+|thrice"),
    (lambda a: a / 2, r"halv\w+"),
)
VERBS = (
    (operator.add, r"add(?:ing)?|sum|combine|plus|on top"),
    (operator.sub, r"subtract(?:ing)?|deduct|remove|minus|difference|(?:take|knock|taking) (?:\w+ )?(?:off|away)"),
    (operator.mul, r"multiply(?:ing)?|product|times|of (?:them|these|those)|copies|lots of"),
    (operator.truediv, r"divide|dividing|quotient|split"),
)
LIST_GAPS = (",", "and", ", and")
WORDS = r"(?:[^\W\d][\w']* ){0,3}"


def worded_steps(passage: Passage) -> Iterator[Term]:
    numbers = [term for term in passage.terms if not term.symbolic]
    for at, term in enumerate(numbers):
        yield from _of_one(passage, term)
        yield from _of_many(passage, numbers[at : at + 8])
    for left, right in pairwise(numbers):
        if 0 < right.first - left.last - 1 <= 7:
            yield from _of_two(passage, left, right)
        yield from _loosely(passage, left, right)
    for left, right in pairwise(passage.terms):
        # "7x = 14" leaves one division.
        kinds = [token.kind for token in passage.tokens[left.first : left.last + 1]]
        if kinds == [Kind.NUMBER, Kind.VARIABLE] and passage.between(left, right) == "=":
            yield Term(left.first, right.last, apply(operator.truediv, right.values, left.parts[0].values))


def _of_one(passage: Passage, term: Term) -> Iterator[Term]:
    before = passage.before(term.first)
    for change, lead in ONE_NUMBER:
        if re.search(rf"(?<!back to )\b(?:{lead})(?: of| the| your| that)*$", before):
            yield Term(term.first - 1, term.last, apply(change, term.values))


def _of_two(passage: Passage, left: Term, right: Term) -> Iterator[Term]:
    before, gap = passage.before(left.first) + " ", passage.between(left, right)
    later = " ".join(token.text.lower() for token in passage.tokens[right.last + 1 : right.last + 9])
    for wording in TWO_NUMBERS:
        led = _links(wording.link, gap) and (
            re.search(rf"\b(?:{wording.lead}) {WORDS}$", before)
            or re.search(rf"\b(?:{wording.lead}) (?:them|these|those|together)\b", later)
        )
        if led or _links(wording.alone, gap):
            yield Term(left.first, right.last, apply(wording.operation, left.values, right.values))
    if passage.tokens[right.first].kind is Kind.SIGN and re.fullmatch(r"[a-z]+(?: [a-z]+)?", gap):
        # In "120 km + 135 km" the unit ends the expression, and the sign is read with the second number.
        yield Term(left.first, right.last, apply(operator.add, left.values, right.values[:1]))
    if gap == ",":
        decimal = with_decimal_points(passage.source(Term(left.first, right.last, ())))
        if re.fullmatch(r"-?\d+\.\d+", decimal):
            yield Term(left.first, right.last, (Fraction(decimal),))


def _loosely(passage: Passage, left: Term, right: Term) -> Iterator[Term]:
    """Two numbers and a verb anywhere in their sentence. A small result would too often be chance."""
    between = passage.tokens[left.last + 1 : right.first]
    if not 0 < len(between) <= 14 or any(token.text in ".!?" for token in between):
        return
    sentence = f"{passage.before(left.first)} {passage.between(left, right)} {passage.after(right.last)}"
    for operation, verbs in VERBS:
        if re.search(rf"\b(?:{verbs})\b", sentence):
            values = apply(operation, left.values, right.values) + apply(operation, right.values, left.values)
            yield from (Term(left.first, right.last, (value,)) for value in values if value.real > SMALL)


def _of_many(passage: Passage, terms: Sequence[Term]) -> Iterator[Term]:
    """As in "add 10, 12 and 20"."""
    listed = [right for _, right in takewhile(lambda pair: passage.between(*pair) in LIST_GAPS, pairwise(terms))]
    for wording in (ADD, MULTIPLY) if len(listed) > 1 else ():
        if re.search(rf"\b(?:{wording.lead})(?: \w+)?$", passage.before(terms[0].first)):
            values = reduce(partial(apply, wording.operation), (term.values for term in listed), terms[0].values)
            yield Term(terms[0].first, listed[-1].last, values)


def _links(link: str, gap: str) -> bool:
    return re.fullmatch(rf"{WORDS}(?:, )?(?:and |then )*(?:{link})(?: [^\W\d][\w']*){{0,3}}", gap) is not None
