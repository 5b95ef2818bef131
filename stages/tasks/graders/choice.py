"""Multiple choice: the response must settle on one option, by its letter or by its text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from rshd.stages.tasks.answers.marks import (
    MAX_ANSWER,
    boxes,
    first_sentence,
    folded,
    last_run,
    revision,
    statements,
    unwrapped,
    without_fonts,
)
from rshd.stages.tasks.graders import maths

_ALONE = re.compile(r"(?:(?:option|choice|letter) )?[(\[]?([a-z])[)\].:]?")
_LABELLED = re.compile(r"(?:(?:option|choice) )?[(\[]?([a-z])(?:[)\].:]| -) (.+)")
# "A" and "I" are also words: before another word they count only if it cannot continue a phrase of theirs.
_LETTER = re.compile(
    r"\(([A-Za-z])\)|(?i:option|choice|letter) ([A-Z])\b"
    r"|(?<![\w'’.^-])([B-HJ-Z]|[AI](?! (?!(?:or|and|is|because|since|as|which)\b)[a-z]))(?![\w'’-]|\.\w)"
)
_REASON = re.compile(r"\b(?:because|since|which|whereas|while|rather than|instead of|(?<!is )(?<!are )not)\b")
_RULED_OUT = re.compile(r"\b(?:is|are) (?:not|wrong|incorrect|false)\b|\b(?:isn|aren)['’]t\b")
_CONCLUDES = re.compile(
    r"\b(?:so|thus|hence|therefore|choose|pick|select|go with|correct|right|best|actually|final\w*)\b", re.I
)
_CHANGED = re.compile(r"\b(?:it is|it['’]s|(?:should|must) be|choose|pick) (.+)", re.I)
_SENTENCES = re.compile(r"\n+|(?<=[.!?])(?<!\b[A-Z]\.)\s+|(?<=\.)\s+(?=(?:Wait|Actually|No|So)\b)")


def accepts(reference: str, options: Sequence[str], response: str) -> bool:
    texts = [folded(option) for option in options]
    right = _named_exactly(texts, reference)
    return len(right) == 1 and _chosen(texts, response) == right


def _chosen(options: list[str], response: str) -> set[str]:
    boxed = boxes(response)
    for stated in reversed(statements(response, boxed[-1].end if boxed else 0)):
        changed = _CHANGED.search(revision(response, stated))
        if named := (changed and _named(options, changed[1])) or _named(options, stated.text):
            return named
        if not boxed and len(stated.text.split()) <= 3:
            return set()
    if boxed:
        return {letter for text in last_run(response, boxed) for letter in _named(options, text) or {""}}
    if whole := _named_exactly(options, response):
        return whole
    sentences = [part for part in _SENTENCES.split(response[-MAX_ANSWER:]) if part.strip()]
    mentions = [(sentence, named) for sentence in sentences if (named := _named(options, sentence))]
    if mentions and _CONCLUDES.search(mentions[-1][0]):
        return mentions[-1][1]
    return {letter for _, named in mentions for letter in named}


def _named_exactly(options: list[str], text: str) -> set[str]:
    """For a text that is only a letter, only an option, or a letter followed by an option."""
    phrase = folded(text.replace("**", ""))
    letters = ascii_uppercase[: len(options) or None]
    if (alone := _ALONE.fullmatch(phrase)) and alone[1].upper() in letters:
        return {alone[1].upper()}
    if phrase in options:
        return {letters[options.index(phrase)]}
    if number := maths.read(phrase).number:
        values = zip(letters, (maths.read(option).number for option in options), strict=False)
        if equal := {
            letter
            for letter, value in values
            if value and value.value == number.value and value.percent == number.percent
        }:
            return equal
    if (labelled := _LABELLED.fullmatch(phrase)) and folded(labelled[2]) in options:
        holders = {letter for letter, option in zip(letters, options, strict=True) if option == folded(labelled[2])}
        return {labelled[1].upper()} if labelled[1].upper() in holders else {labelled[1].upper(), *holders}
    return set()


def _named(options: list[str], line: str) -> set[str]:
    sentence = first_sentence(line)
    if exactly := _named_exactly(options, line) or _named_exactly(options, sentence):
        return exactly
    phrase = without_fonts(unwrapped(sentence)).replace("**", "")
    letters = ascii_uppercase[: len(options) or None]
    # Each option's text becomes one private-use character, longest first, so that "Vitamin C" names
    # neither option C nor an option "Vitamin".
    tokens = {letter: chr(0xE000 + index) for index, letter in enumerate(letters)}
    for letter, option in sorted(zip(letters, options, strict=False), key=lambda pair: -len(pair[1])):
        if option and option in phrase.casefold() and not (len(option) == 1 and option.isalpha()):
            phrase = re.sub(rf"(?<![\w.-]){re.escape(option)}(?!\w|[.,]\d)", tokens[letter], phrase, flags=re.I)
    claim = _REASON.split(phrase)[0]
    if _RULED_OUT.search(claim):
        return set()
    by_letter = {"".join(groups).upper() for groups in _LETTER.findall(claim)} & set(letters)
    return by_letter | {letter for letter, token in tokens.items() if token in claim}
