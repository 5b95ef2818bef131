"""Small numbers that equal the answer by chance: labels, exponents, pieces of a formula and idioms."""

import re

from rshd.stages.tasks.answers.expressions import Role, Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import ANNOUNCED, CONCLUDED, COPULA, announced, asserted
from rshd.stages.tasks.leaks.key import Key
from rshd.stages.tasks.leaks.passage import Passage, content

SMALL = 12
"""A larger number is never put down to chance, unless it is an exponent."""
LIST_REACH = 150
"""Tokens from one list marker to the next."""
LABEL = (
    r"\b(?:step|line|part|equation|eq|case|rule|tip|hint|stage|phase|figure|attempt|mistake|error|method|"
    r"problem|question|example|item|option|choice|row|column|paragraph|sentence|"
    r"(?:power|exponent|index|subscript|superscript|base|logbase|degree|mod|modulo)(?: of)?)s?"
    r"(?: #)?(?: \d+(?: ,| and| to| or| -)*)*$|#$"
)
HEADING = r"point|note|check|fix|idea|issue|reason|task|move|lesson|slip|pitfall|fact"
THE_WORK = (
    r"(?:- |of (?:the|your) |the )?(?:\w+ )?(?:side|step|mistake|error|slip|thing|case|part|stage|term|line|"
    r"equation|decimal|significant|digit|dimension|operation|issue|problem|reason|work|story|job|d)s?\b|way\b"
)
IDIOM_BEFORE = (
    r"\b(?:the|these|those|all|each|every|any|no|which|this|that|1st|2nd|last|other|off|off by|into|in|square|"
    r"at least|than|non -|rule of|1 by|(?:divi|multipl)\w+(?: \w+){0,3} by)$"
)
IDIOM_AFTER = r"in on|out\b|of\b|at a|by\b|another|after|more\b|-|or\b|the\b|your\b|and the same|[b-z]$"
ONE_AS_A_WORD = r"of (?:the|your|these|those)\b|too (?:many|few|high|low|large|small)|that\b|you\b"
CURRENCY = r"\b(?:usd|eur|gbp|rs)$"
UNIT_AFTER = r"[msghljwv]\b(?! [-+*])"
COUNTS_A_NOUN = r"(?!(?:is|are|(?:\w+ )?(?:remains?|left))\b)\w"
EXPONENT_SOUGHT = r"\^[({]?[a-z]|log|exponent|power"
ZERO_IN_A_METHOD = r"\b(?:set\w*|divi\w+|when|where|whether|if)\b"


def _marker(note: Passage, at: int) -> bool:
    """Written as "2.", "2)", "(2)" or "2:", with text to follow."""
    following = [token.text for token in note.tokens[at + 1 : at + 3]]
    return note.tokens[at].text.isdecimal() and len(following) == 2 and following[0] in ")].:-"


def _list_label(note: Passage, at: int) -> bool:
    """A marker counts only in a list: "Answer: 2. Check it." has none."""
    before = note.before(at)
    stated = re.search(rf"{ANNOUNCED}|{CONCLUDED}|{COPULA}(?<!:)$", before)
    if stated or not _marker(note, at):
        return False
    place = int(note.tokens[at].text)
    nearby = range(max(0, at - LIST_REACH), min(at + LIST_REACH, len(note.tokens)))
    return (not before and (place == 1 or note.tokens[at + 1].text == ")")) or any(
        note.tokens[other].text == str(place + (1 if other > at else -1)) and _marker(note, other) for other in nearby
    )


def _label(note: Passage, at: int) -> bool:
    """As in "step 2" and "CO2", but not "USD2"."""
    token, before = note.tokens[at], note.before(at)
    if re.match("[a-zA-Z]", note.text[token.start - 1 : token.start]):
        return len(token.text) == 1 and not re.search(CURRENCY, before)
    heading = re.fullmatch(HEADING, before) and note.after(at).startswith(":")
    return token.text.isdecimal() and bool(heading or re.search(LABEL, before))


def _idiom(key: Key, note: Passage, term: Term) -> bool:
    before, after = note.before(term.first), note.after(term.last)
    size, spelled = abs(term.values[0]), note.source(term)[:1].isalpha()
    counted = re.match(r"how many (\w+(?: \w+){0,2})", key.question)
    if counted and content(counted[1]) & content(" ".join(after.split()[:2])):
        return False
    result = asserted(note, term) and not re.search(r"\bthere (?:is|are|was|were)\b", before)
    if re.match(THE_WORK, after) and ((spelled and size <= 1) or not result):
        return True
    if not spelled or note.tokens[term.first].text == "-":
        return False
    if re.search(IDIOM_BEFORE, before) or (size == 0 and re.search(ZERO_IN_A_METHOD, before)):
        return True
    return size in (0, 1, 2, 3) and bool(
        re.match(IDIOM_AFTER, after) or (not result and re.match(COUNTS_A_NOUN, after))
    )


def incidental(key: Key, note: Passage, term: Term) -> bool:
    before = note.before(term.first)
    if term.role is Role.EXPONENT or before.endswith("^"):
        # Where an exponent is what the problem asks for, "8 = 2^3" states it.
        sought = re.search(EXPONENT_SOUGHT, key.statement)
        return not (sought and re.search(r"\d \^$", before))
    numerals = [at for at in range(term.first, term.last + 1) if note.tokens[at].kind is Kind.NUMBER]
    one_word = note.source(term).lower() in ("half", "a half", "a third")
    if (len(note.operands(term)) != 1 and not one_word) or not numerals or abs(term.values[0]) > SMALL:
        return False
    if term.role is Role.PIECE:
        # The 2 of "2a" or "1/2", but not of "2m/s" or "x = 2 y = 3".
        loose = any(token.kind is Kind.VARIABLE and token.spaced for token in note.tokens[term.last + 1 :][:1])
        return not loose and not re.match(UNIT_AFTER, note.after(term.last))
    if _list_label(note, numerals[0]):
        return True
    if term.role is Role.OPERAND:
        return _label(note, numerals[0])
    if note.source(term).lower() == "one" and re.match(ONE_AS_A_WORD, note.after(term.last)):
        return True
    label = _label(note, numerals[0]) and not re.search(ANNOUNCED, before)
    return label or (not announced(note, term) and _idiom(key, note, term))
