"""Wording that presents something as a result. Patterns match `Passage.before` and `Passage.after`."""

import re

from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.leaks.passage import Passage

HEDGES = r"(?: (?:just|exactly|only|simply|actually|really|about|indeed|therefore|then|now|[:,]))*$"
COPULA = r"(?:\b(?:is|are|be|been|was|were|it's|that's|equals?|equal to|becomes?)|[=:])"
ANNOUNCED = rf"\b(?:boxed|(?:answer|result|solution)s?(?: \w+){{0,4}}? {COPULA}|answer){HEDGES}"
CONCLUDED = (
    r"\b(?:gets?|getting|gives?(?: you| us)?|giving|yields?|yielding|leaves(?: you with)?|leaving|obtain|"
    r"reach(?:es)?|(?:comes?|works?|turns?) (?:out )?(?:to be|as|to|at)|comes? out|left with|back (?:to|at)|"
    r"(?:ends?|ending|finish\w*|lands?|arrives?|winds?)(?: up)? (?:with|at|on|as|being)|(?:should|must) be|"
    rf"result(?:s|ing) in|(?:simplif|reduc|evaluat|amount)\w+ to|also|again|still(?: \w+)?|likewise|namely){HEDGES}"
)
CONFIRMED = (
    r"(?:\w+ ){0,2}(?:(?:is|as) (?:also |indeed )?(?:the |your )?(?:\w+ )?(?:answer|result|solution)|"
    r"is (?:right|correct|what you)|works\b|satisfies|solves)"
)


def announced(note: Passage, term: Term) -> bool:
    """Called the answer in so many words."""
    return bool(re.search(ANNOUNCED, note.before(term.first)) or re.match(CONFIRMED, note.after(term.last)))


def concluded(note: Passage, term: Term) -> bool:
    """Where the work ends: "comes out as 8"."""
    return bool(re.search(CONCLUDED, note.before(term.first)))


def asserted(note: Passage, term: Term) -> bool:
    """Either of those, or merely said of something: "is 8"."""
    said = re.search(COPULA + HEDGES, note.before(term.first))
    return bool(said) or announced(note, term) or concluded(note, term)
