"""The right option of a multiple-choice problem, named by its letter, by its place or by elimination."""

import re
from string import ascii_uppercase

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import ANNOUNCED, CONCLUDED, HEDGES
from rshd.stages.tasks.leaks.incidental import LIST_REACH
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
FROM_THE_END = {"last": 0, "final": 0, "bottom": 0, "penultimate": 1}


def _bracketed(note: Passage, at: int) -> bool:
    return any(token.text in (")", "]") for token in note.tokens[at + 1 : at + 2])


def _bracketed_option(note: Passage, at: int) -> bool:
    """Both "(B)" and "B)" name an option; "P(B)", "part (b)" and the list "(a) ... (b) ..." do not."""
    letter, opening = note.tokens[at].text, note.tokens[max(0, at - 1)]
    opened = opening.kind is Kind.OPEN
    if opened and note.text[: opening.start][-1:].isalnum():
        return False
    if letter.isupper():
        return True
    siblings = {chr(ord(letter[0]) - 1), chr(ord(letter[0]) + 1), "ii"}
    nearby = range(max(0, at - LIST_REACH), min(at + LIST_REACH, len(note.tokens)))
    listed = any(note.tokens[other].text in siblings and _bracketed(note, other) for other in nearby)
    return opened and not listed and not re.search(r"\b(?:part|step|case|equation)$", note.before(at))


def _names_option(key: Key, note: Passage, at: int) -> bool:
    letter, before, after = note.tokens[at].text, note.before(at), note.after(at)
    closed = _bracketed(note, at)
    if letter in "aAiI" and not closed and re.match(rf"(?!{NEVER_AFTER_AN_ARTICLE})\w", after):
        # An article or a pronoun, unless it is a capital A in mid-sentence.
        midway = letter == "A" and before[-1:].isalpha()
        return bool(
            re.search(PICKED if midway else rf"\b{OPTION}$", before) or (midway and re.search(NOT_A_NOUN, before))
        )
    if re.match(r"[=+*/^<>]", after) or re.search(r"(?:[\d+*/^]|\d -|degrees|from [a-z] to)$", before):
        return False
    if re.search(PICKED, before) or re.match(APPROVED, after):
        return True
    if closed:
        return _bracketed_option(note, at)
    # The problem may use the letter itself, as a variable or as a unit.
    in_use = re.search(rf"(?<![\w°]){key.letter}(?!\w| [a-z]{{2}})", key.statement)
    symbol = in_use or re.search(rf"\d ?{key.letter}\b", key.answer.text) or re.match(DEFINED, after)
    in_a_formula = re.search(rf"\b{key.letter} ?=|=[^.,;]{{0,20}}{key.letter}", note.text)
    hyphenated = re.search(r"\w-$", note.text[max(0, note.tokens[at].start - 2) : note.tokens[at].start])
    return letter.isupper() and not (symbol or in_a_formula or hyphenated) and bool(re.search(NOT_A_NOUN, before))


def _names_place(key: Key, note: Passage, at: int) -> bool:
    token, place = note.tokens[at], ascii_uppercase.index(key.letter) + 1
    if token.kind is Kind.NUMBER:
        return token.text == str(place) and bool(re.search(rf"\b{OPTION}(?: number| #)?$", note.before(at)))
    ordinal = token.kind is Kind.ORDINAL and token.text[:-2] == str(place)
    if not ordinal and FROM_THE_END.get(token.text.lower()) != len(key.options) - place:
        return False
    before, after = note.before(at), note.after(at)
    noun = rf"(?:listed |of the (?:\d+ )?)?{OPTION}|1 (?:is|listed)|in the list" + "|answer" * (ordinal and place > 1)
    picked = re.search(PICKED, before.removesuffix(" the")) and re.match(r"1\b|$", after)
    return not before.endswith("your") and bool(picked or re.match(noun, after))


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
