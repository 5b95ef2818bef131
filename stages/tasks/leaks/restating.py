"""The answer is also one of the problem's givens. Does the note restate the given, or assert the answer?"""

import re
from collections.abc import Sequence

from rshd.stages.tasks.answers.expressions import Role, Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.answers.units import unit
from rshd.stages.tasks.leaks.cues import CONCLUDED, announced, asserted, concluded
from rshd.stages.tasks.leaks.key import Key, givens
from rshd.stages.tasks.leaks.passage import Passage, content

CLAUSE = r",|:|\b(?:but|and|because|which|while|not)\b|\b(?=(?:so|thus|hence|therefore)\b)"
END_OF_A_NOUN = rf"{CLAUSE}|\b(?:of|with|are|is)\b"
AS_INPUT = (
    r"\b(?:(?:divi|multipl|scal)\w+(?: \w+){0,6} by|(?:instead|out|all|each|part) of|the|all|from|than|that|"
    r"those|your|each|every|per|between|among|out|off|in|away|forg[eo]t|you (?:\w+ed|left|took|wrote|lost)|"
    r"(?:add|subtract|us|includ|remov|substitut|plug|ignor|dropp?|mov|divid|multipl|distribut|tak|appl|"
    r"convert|treat|skipp?|omitt?|miss|account\w* for)(?:e|y|ed|ied|ing|ying)?)$|[*/]$"
)
AS_GIVEN = (
    r"\b(?:given|start\w*|beg[aiu]n\w*|original\w*|initial\w*|stated|says|states|told|tells|coefficient|"
    r"constant|exponent|(?<!common )divisor|input|rate|speed|at 1st|before|already)\b"
)
AS_RESULT = (
    r"\b(?:now|final\w*|missing|unknown|remain\w*|middle|too|as well|again|once more|itself|unchanged|the end|total)\b"
)
INSTRUCTION = (
    r"(?:(?:1st|then|now|next)(?: ,)? )?(?:list|factor\w*|check|write|rewrite|find|express|compare|break|"
    r"split|square|put|keep|note|remember|recall|look|reread|sort|order|turn|change|isolate|undo|count)\b"
)
THEREFORE = r"\b(?:so|thus|hence|therefore)\b(?: ,)?(?: (?!since|because|if|when)[\w']+)*$"


def _clause(passage: Passage, term: Term, reach: int) -> str:
    # A comma just before it sets an apposition, "the base, 9", and starts no clause.
    before = re.split(CLAUSE, passage.before(term.first).removesuffix(" ,"))[-1].split()[-reach:]
    after = re.split(CLAUSE, passage.after(term.last))[0].split()[:reach]
    return " ".join(before + after)


def _company(passage: Passage, term: Term) -> set[str]:
    """The signs, variables and numbers next to it, as in "9, 15, 14" or "x = 4", tagged by side."""
    before, after = passage.before(term.first).split()[-2:], passage.after(term.last).split()[:2]
    pairs = {"<" + " ".join(before), ">" + " ".join(after)}
    return {pair for pair in pairs if " " in pair and not re.search(r"[a-z]{2}", pair.replace("and", ""))}


def _compound(note: Passage, term: Term) -> bool:
    kinds = {token.kind for token in note.tokens[term.first : term.last + 1]}
    return len(note.operands(term)) > 1 + bool(kinds & {Kind.OVER, Kind.FRAC}) or Kind.FUNCTION in kinds


def _noun(passage: Passage, term: Term) -> set[str]:
    """What it counts: "8 rolls" does not restate "8 trays of rolls"."""
    return content(" ".join(re.split(END_OF_A_NOUN, passage.after(term.last))[0].split()[:2]))


def _cued(pattern: str, words: str, unless_in: str) -> bool:
    return any(cue not in unless_in for cue in re.findall(pattern, words))


def _in_the_givens_role(key: Key, note: Passage, term: Term, sources: Sequence[Term]) -> bool:
    """Weigh the words around it: those that the problem puts by the given against those of the question."""
    statement, before, clause = givens(key.statement), note.before(term.first), _clause(note, term, 6)
    around = " ".join(_clause(statement, source, 4) for source in sources)
    own, near = content(around), content(_clause(note, term, 4))
    units = content(" ".join(word for word in f"{clause} {around}".split() if unit(word)))
    said = asserted(note, term) or bool(content(before.rpartition(" ")[2]) & key.asked)
    if said and "how many" not in key.question:
        # In "find the mean of 9 and 15" the word "mean" is near the given, and still names the result.
        shared = content(" ".join(_clause(statement, source, 1) for source in sources))
    elif near & (own - key.asked - units):
        shared = content(" ".join(f"{statement.before(s.first)} {statement.after(s.last)}" for s in sources))
    else:
        shared = own
    counted = set().union(*(_noun(statement, source) for source in sources))
    ending = re.search(CONCLUDED, before)
    if (
        near & (key.asked - units - shared)
        or (counted and _noun(note, term) & (key.asked - units - counted))
        or before.endswith("=")
        or (ending and not content(ending[0]) & own)
        or re.search(THEREFORE, before)
        or _cued(AS_RESULT, clause, unless_in=around)
    ):
        return False
    same_words = near & (own - (key.asked & units))
    instructed = not said and re.match(INSTRUCTION, before)
    percentage = note.tokens[term.last].text == "%"
    return bool(same_words or instructed or percentage)


def restated(key: Key, note: Passage, term: Term, sources: Sequence[Term]) -> bool:
    """`sources` are the places where the problem gives this value in this form. In doubt, False."""
    if not sources:
        return False
    if term.role is not Role.WHOLE:
        return True
    if announced(note, term):
        return False
    before, ends_the_work = note.before(term.first), concluded(note, term)
    if _compound(note, term):
        return not ends_the_work or note.after(term.last).startswith("=")
    if any(_company(note, term) & _company(givens(key.statement), source) for source in sources):
        return not ends_the_work
    called_given = _cued(AS_GIVEN, " ".join(before.split()[-5:]), unless_in=key.question)
    if not ends_the_work and (called_given or re.search(AS_INPUT, before)):
        return True
    return _in_the_givens_role(key, note, term, sources)
