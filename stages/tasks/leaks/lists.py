"""An answer of several values: a tuple, interval, set, matrix or list of digits."""

import re
from collections.abc import Iterator, Sequence

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.arithmetic import context, number, overlap
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import asserted
from rshd.stages.tasks.leaks.incidental import incidental
from rshd.stages.tasks.leaks.key import Key, givens
from rshd.stages.tasks.leaks.passage import Passage

MAX_ENTRIES = 24
"""Of a longer answer, this many leading entries are a leak already."""
MAX_GAP = 8
"""Tokens between one entry and the next: "x = 4 and the y-coordinate is -3"."""
ABOVE = (
    r">|(?:greater|more|larger|bigger|higher) than(?: or equal to)?|above|over|exceeds?|exceeding|at least|"
    r"beyond|past|right of"
)
AND_UP = r"<|(?:,|to) (?:\+ )?inf|(?:or|and) (?:more|greater|above|up)|onwards?|upwards?"
BELOW = r"<|(?:less|smaller|lower|fewer) than(?: or equal to)?|below|under|at most|up to|left of"


def entries(passage: Passage) -> list[Term]:
    """The expressions, without the names in "x = 4, y = -3" and the units in "3 m/s^2, 5 cm^2"."""
    found: list[Term] = []
    for term in passage.terms:
        name = term.symbolic and len(passage.operands(term)) == 1
        gap = passage.between(found[-1], term) if found else ""
        unit = gap.endswith("^") or (term.symbolic and re.fullmatch(r"(?!and|or)\w+ [/*]|", gap) and found)
        if not name and not unit:
            found.append(term)
    return found


def _runs(key: Key, passage: Passage, wanted: Sequence[Term], ordered: bool) -> Iterator[Term]:
    found = [term for term in entries(passage) if not (_infinite(term) or _aside(key, passage, term))]
    for start in range(len(found)):
        missing = list(wanted)
        for at in range(start, min(start + 2 * len(wanted), len(found))):
            term = found[at]
            if at > start and term.first - found[at - 1].last > MAX_GAP + 1:
                break
            choices = missing[:1] if ordered else missing
            # One "±3" supplies two entries.
            met = [entry for entry in choices if overlap(term.values, entry.values)][: len(term.values)]
            if not met and (at == start or ordered or not any(overlap(term.values, w.values) for w in wanted)):
                break
            missing = [entry for entry in missing if all(entry is not other for other in met)]
            if not missing:
                yield Term(found[start].first, term.last, ())
                break


def _aside(key: Key, passage: Passage, term: Term) -> bool:
    """A label or idiom. Inside "(1, 2)" or "three one four" a number only looks like one."""
    beside = passage.tokens[max(0, term.first - 1) : term.last + 2]
    in_prose = any(
        token.kind is Kind.WORD and token.text not in ("and", "or", "to", "between", "from") for token in beside
    )
    in_a_row = sum(token.kind is Kind.NUMBER for token in beside) > 1
    return in_prose and not in_a_row and bool(term.values) and incidental(key, passage, term)


def _infinite(term: Term) -> bool:
    return any(context().isinf(value) for value in term.values)


def _direction(passage: Passage, term: Term) -> int:
    """1 where the term is a lower bound, -1 where it is an upper bound, otherwise 0."""
    before, after = passage.before(term.first), passage.after(term.last)
    if re.search(rf"(?:{ABOVE})$", before) or re.match(AND_UP, after):
        return 1
    if re.search(rf"(?:{BELOW}|inf\w* (?:,|to))$", before) or re.match(r">|(?:or|and) (?:less|below|smaller)", after):
        return -1
    return 0


def _bounds(passage: Passage, answer: Passage, bound: Term) -> Iterator[Term]:
    for term in entries(passage):
        if overlap(term.values, bound.values) and _direction(passage, term) == _direction(answer, bound):
            yield term


def _matches(key: Key, passage: Passage) -> Iterator[Term]:
    answer = key.answer
    wanted = [term for term in entries(answer) if not _infinite(term)][:MAX_ENTRIES]
    if len(wanted) == 1:
        yield from _bounds(passage, answer, wanted[0])
        return
    digits = re.fullmatch(r"\d(?: \d){1,39}", answer.text)
    if digits:
        joined = (number(answer.text.replace(" ", "")),)
        yield from (term for term in passage.terms if overlap(term.values, joined))
    span = re.search(r"\\cup|∪|[<>≤≥]|\\[lg]eq?(?![a-z])", answer.text)
    if span:
        # "(0,9) ∪ (9,36)" is also "between 0 and 36, except 9".
        wanted = [term for at, term in enumerate(wanted) if not (at and overlap(term.values, wanted[at - 1].values))]
    in_order = re.search(r"^(?:\\left)?[(\[]|matrix|\\langle|^[\d ]+$", answer.text)
    if wanted:
        yield from _runs(key, passage, wanted, ordered=bool(in_order and not span) or len(wanted) > 6)


def is_list(answer: Passage) -> bool:
    found = entries(answer)
    return len(found) > 1 or (len(found) == 1 and _direction(answer, found[0]) != 0)


def list_leak(key: Key, note: Passage) -> Leak | None:
    given = None
    for term in _matches(key, note):
        if given is None:
            given = next(_matches(key, givens(key.statement)), None) is not None
        if not given or asserted(note, term):
            return note.leak(term, "states every value of the answer")
    return None
