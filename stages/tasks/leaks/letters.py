"""The right option of a multiple-choice problem, named by its letter, by its place or by elimination."""

import re
from string import ascii_uppercase

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import ANNOUNCED, CONCLUDED, HEDGES
from rshd.stages.tasks.leaks.key import Key
from rshd.stages.tasks.leaks.passage import Passage

OPTION = r"(?:option|choice|letter|alternative)"
PICKED = (
    rf"{ANNOUNCED}|{CONCLUDED}|"
    rf"\b(?:{OPTION}s?(?: [a-z] (?:,|and|or))*|pick\w*|cho+s\w+|select\w*|mark|tick|circle|"
    rf"go(?:ing)? (?:with|for)|opt for|(?:switch|points?|leads?) to|(?:{OPTION}|1|it) (?:is|was|\w+ be)|"
    rf"it's|leaves|leaving){HEDGES}"
)
APPROVED = (
    rf"(?:is|was|\w+ be|seems|looks) (?:\w+ ){{0,2}}(?:right|correct|best|answer|true|1|{OPTION})\b|"
    r"(?:fits|matches|works|holds|remains)\b|it is$"
)
NEVER_AFTER_AN_ARTICLE = r"(?:is|and|or|as|because|since|instead|here|not|rather|fits|matches|at|in|for|with)\b"
NOT_A_NOUN = (
    r"(?:^|[:,=-]|\b(?:is|be|been|so|thus|hence|therefore|but|not|only|try|consider|at|to|with|than|or|about|was|"
    r"take|prefer|why|because|reread|reconsider|revisit|think|want|get|gives|matches|under|means))$"
)
"""After anything else the letter is part of a name: "vitamin C", "point B", "the area A"."""
DEFINED = r"(?:stands|denotes|means|represents|for|in terms|as (?:the|an?) )"
OPERATOR_BEFORE, OPERATOR_AFTER = r"(?:[\d+*/^]|\d -|degrees|from [a-z] to)$", r"[=+*/^<>≤≥]"
PART = r"\b(?:part|step|case|equation)$"
NAMES_A_PLACE = rf"(?:listed |of the (?:\d+ )?)?{OPTION}|1 (?:is|listed)|in the list"
FROM_THE_END = {"last": 0, "final": 0, "bottom": 0, "penultimate": 1}


def _names_option(key: Key, note: Passage, at: int) -> bool:
    token, before, after = note.tokens[at], note.before(at), note.after(at)
    letter, closed = token.text, note.text.startswith((")", "]"), token.end)
    if letter in "aAiI" and not closed and re.match(rf"(?!{NEVER_AFTER_AN_ARTICLE})\w", after):
        # An article or a pronoun, unless it is a capital A in mid-sentence.
        return letter == "A" and before[-1:].isalpha() and bool(re.search(f"{PICKED}|{NOT_A_NOUN}", before))
    if re.match(OPERATOR_AFTER, after) or re.search(OPERATOR_BEFORE, before):
        return False
    if re.search(PICKED, before) or re.match(APPROVED, after):
        return True
    if closed:
        # Both "(B)" and "B)" name an option; "P(B)" and "part (b)" do not.
        return not re.search(r"\w[(\[]$", note.text[: token.start][-2:]) and not re.search(PART, before)
    # The problem may use the letter itself, as a variable or as a unit.
    in_use = re.search(rf"(?<![\w°]){key.letter}(?!\w| [a-z]{{2}})", key.statement)
    symbol = in_use or re.search(rf"\d ?{key.letter}\b", key.answer.text) or re.match(DEFINED, after)
    hyphenated = re.search(r"\w-$", note.text[: token.start][-2:])
    return letter.isupper() and not (symbol or hyphenated) and bool(re.search(NOT_A_NOUN, before))


def _names_place(key: Key, note: Passage, at: int) -> bool:
    token, place = note.tokens[at], ascii_uppercase.index(key.letter) + 1
    if token.kind is Kind.NUMBER:
        return token.text == str(place) and bool(re.search(rf"\b{OPTION}(?: number| #)?$", note.before(at)))
    ordinal = token.kind is Kind.ORDINAL and token.text[:-2] == str(place)
    if not ordinal and FROM_THE_END.get(token.text.lower()) != len(key.options) - place:
        return False
    picked = re.search(PICKED, note.before(at).removesuffix(" the")) and re.match(r"1\b|$", note.after(at))
    # "The first answer" and "the final answer" are the student's own.
    return bool(picked or re.match(NAMES_A_PLACE + "|answer" * (ordinal and place > 1), note.after(at)))


def letter_leak(key: Key, note: Passage) -> Leak | None:
    wrong = set(ascii_uppercase[: len(key.options)]) - {key.letter}
    named: dict[str, int] = {}
    for at, token in enumerate(note.tokens):
        if token.text.upper() == key.letter and _names_option(key, note, at):
            return note.leak(Term(at, at, ()), "names the right option's letter")
        if _names_place(key, note, at):
            return note.leak(Term(at, at, ()), "names the right option's place")
        if token.text in wrong:
            named[token.text] = at
    if len(named) == len(wrong) > 1:
        return note.leak(Term(min(named.values()), max(named.values()), ()), "names every wrong option")
    return None
