"""An answer of several values: a tuple, interval, set, matrix or list of digits."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.arithmetic import infinite, overlap
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.leaks.key import Key
from rshd.stages.tasks.leaks.passage import Passage

MAX_ENTRIES = 24
"""Of a longer answer, this many leading entries are a leak already."""
MAX_GAP = 8
"""Tokens between one entry and the next: "x = 4 and the y-coordinate is -3"."""
ABOVE = (
    r"[>≥]|(?:greater|more|larger|bigger|higher) than(?: or equal to)?|above|over|exceeds?|exceeding|at least|"
    r"beyond|past|right of"
)
AND_UP = r"[<≤]|(?:,|to) (?:\+ )?inf|(?:or|and) (?:more|greater|above|up)|onwards?|upwards?"
BELOW = r"[<≤]|(?:less|smaller|lower|fewer) than(?: or equal to)?|below|under|at most|up to|left of|inf\w* (?:,|to)"
AND_DOWN = r"[>≥]|(?:or|and) (?:less|below|smaller)"
WITHIN_A_UNIT = r"\^$|\d (?!and|or)[a-z]+ [/*]$"
SPACED_DIGITS = r"\d(?: \d){1,39}"


def entries(passage: Passage) -> list[Term]:
    """The expressions, without the names in "x = 4, y = -3" and the units in "3 m/s^2, 5 cm^2"."""
    return [
        term
        for term in passage.terms
        if not (term.symbolic and len(passage.operands(term)) == 1)
        and not re.search(WITHIN_A_UNIT, passage.before(term.first))
    ]


def _runs(passage: Passage, wanted: Sequence[Term], ordered: bool) -> Iterator[Term]:
    found = [term for term in entries(passage) if not infinite(term.values[0])]
    for start in range(len(found)):
        missing = list(wanted)
        for at in range(start, min(start + len(wanted), len(found))):
            term, choices = found[at], missing[:1] if ordered else missing
            # One "±3" supplies two entries.
            met = [entry for entry in choices if overlap(term.values, entry.values)][: len(term.values)]
            if not met or (at > start and term.first - found[at - 1].last > MAX_GAP + 1):
                break
            missing = [entry for entry in missing if all(entry is not other for other in met)]
            if not missing:
                yield Term(found[start].first, term.last, ())
                break


def _direction(passage: Passage, term: Term) -> int:
    """1 where the term is a lower bound, -1 where it is an upper bound, otherwise 0."""
    before, after = passage.before(term.first), passage.after(term.last)
    if re.search(rf"(?:{ABOVE})$", before) or re.match(AND_UP, after):
        return 1
    return -1 if re.search(rf"(?:{BELOW})$", before) or re.match(AND_DOWN, after) else 0


def _matches(answer: Passage, passage: Passage) -> Iterator[Term]:
    wanted = [term for term in entries(answer) if not infinite(term.values[0])][:MAX_ENTRIES]
    if len(wanted) == 1:
        bounds = (term for term in entries(passage) if overlap(term.values, wanted[0].values))
        yield from (term for term in bounds if _direction(passage, term) == _direction(answer, wanted[0]))
        return
    if re.fullmatch(SPACED_DIGITS, answer.text):
        joined = (Fraction(answer.text.replace(" ", "")),)
        yield from (term for term in passage.terms if overlap(term.values, joined))
    ordered = answer.tokens[0].text in "([" or re.fullmatch(SPACED_DIGITS, answer.text)
    yield from _runs(passage, wanted, bool(ordered))


def list_leak(key: Key, note: Passage) -> Leak | None:
    term = next(_matches(key.answer, note), None)
    return note.leak(term, "states every value of the answer") if term else None
