"""Multiple choice: the response must settle on one option, by its letter or by its text."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_uppercase

from rshd.stages.tasks.answers import marks
from rshd.stages.tasks.answers.equality import has_value, same
from rshd.stages.tasks.answers.marks import MAX_ANSWER, first_sentence, tidied
from rshd.stages.tasks.answers.options import split_label

_MAX_VALUE = 60
"""Characters. A longer answer is not compared with the options by value."""
_FIRST_STAND_IN = 0xE000
_WORD_END = r"(?![a-zA-Z\d_]|[.,]\d)"
# "A" and "I" are also words: before another word they count only if it cannot continue a phrase of theirs.
_CAPITAL = r"[B-HJ-Z]|[AI](?! (?!(?:or|and|is|because|since|as|which|seems|looks|fits)\b)[a-z])"
_ALONE = rf"(?<![a-zA-Z\d_'’.^°-])({_CAPITAL})(?![a-zA-ZÀ-ɏ\d_'’-]|\.\w)"
_LETTER = re.compile(rf"\(([A-Za-z])\)|(?i:option|choice|letter) ([A-Z])\b|{_ALONE}")
_SENTENCES = re.compile(
    r"\n+|(?<=[.!?])(?<!\b[A-Z]\.)\s+|(?<=[a-z] [A-Z]\.)\s+|(?<=\.)\s+(?=(?:Wait|Actually|No|So)\b)"
)
_CLAUSES = re.compile(r";|, (?=and |so )| (?=but |(?:al)?though |\([^()]{4})")
_BUT_NOT = r"(?<!is )(?<!are )(?<!does )(?<!do )(?<!would )not"
_REASON = re.compile(rf"\b(?:because|since|which|whereas|while|unlike|rather than|instead of|as it|{_BUT_NOT})\b")
_DENIED = r"(?:is|are|does|do|would) not\b|(?:is|are|does|do|can)n['’]?o?t\b|can['’]t\b"
_WRONG = r"(?:wrong(?:ly)?|incorrect|mistake\w*|false|tempting|traps?|distractors?|eliminated?|ruled? out)\b"
_RULED_OUT = re.compile(rf"\b(?:{_DENIED}|{_WRONG})", re.I)
_ALSO = re.compile(r"\b(?:also|too|or|maybe|perhaps|possibly|could|might)\b", re.I)
_CHOOSES = re.compile(r"\b(?:choose|pick|select|go with|correct|right|best|actually|final\w*)\b", re.I)
_CONCLUDES = re.compile(r"\b(?:so|thus|hence|therefore|leaves)\b", re.I)
_APPROVED = re.compile(r"(?:\bis(?: the)?|[-–—:,(]) ?(?:correct|right|best|yes)\b", re.I)
_CHANGED = re.compile(r"\b(?:it is|it['’]s|(?:should|must) be|choose|pick) (.+)", re.I)
_NO_OPTION = re.compile(r"\W*(?:[A-Z]|[\d.,/]+|(?i:none|neither|unknown).*)\W*")
_WALKS = re.compile(r"[-*•\s]*(?i:option |choice )?\(?([A-Z])(?:[.):]| [-–])[*\s]+\S")


def accepts(reference: str, options: Sequence[str], response: str) -> bool:
    right = _named_exactly(tuple(options), reference)
    return len(right) == 1 and _chosen(tuple(options), response) == right


def _chosen(options: tuple[str, ...], response: str) -> set[str]:
    boxed = marks.boxes(response)
    for stated in reversed(marks.statements(response, boxed)):
        changed = _CHANGED.search(marks.revision(response, stated))
        named = (changed and _named(options, changed[1])) or _named(options, stated.text)
        if response.startswith("A:", stated.start) and (named == {"A"} or not _named_exactly(options, stated.text)):
            # This "A:" is the option's label.
            continue
        if named or (not boxed and _NO_OPTION.fullmatch(stated.text)):
            return named
    if boxed:
        return {letter for text in marks.last_run(response, boxed) for letter in _named(options, text) or {""}}
    return _named_exactly(options, response) or _concluded(options, response)


def _concluded(options: tuple[str, ...], response: str) -> set[str]:
    """With no marked answer: what the last choosing or concluding sentence names, or else all that is named."""
    lines = [line for line in response[-MAX_ANSWER:].splitlines() if line.strip()]
    if len(lines) > 1 and len(response) <= MAX_ANSWER and not marks.REVISION.search(response):
        # An option on the first line, and then the reasons for it.
        opening, following = _named_exactly(options, lines[0]), _WALKS.match(lines[1])
        if opening and not (following or _named_exactly(options, lines[1]) or _CHOOSES.search(response)):
            return opening
    labels = [label and label[1] for label in map(_WALKS.match, lines)]
    walk = {line: label for line, label in zip(lines, labels, strict=True) if label and len(set(labels) - {None}) > 1}
    sentences = [part for line in lines if line not in walk for part in _SENTENCES.split(line)]
    mentions = [(sentence, named) for sentence in sentences if (named := _named(options, sentence))]
    for cue in (_CHOOSES, _CONCLUDES):
        for at in reversed(range(len(mentions))):
            if cue.search(mentions[at][0]):
                return mentions[at][1].union(*(named for later, named in mentions[at + 1 :] if _ALSO.search(later)))
    approved = {label for line, label in walk.items() if _APPROVED.search(line)}
    return approved or {letter for _, named in mentions for letter in named}


@lru_cache(maxsize=256)
def _texts(options: tuple[str, ...]) -> dict[str, re.Pattern[str]]:
    """Each letter's text as a pattern, longest first. Case counts where it tells two apart, as in Co and CO."""
    texts = sorted(zip(map(tidied, options), ascii_uppercase, strict=False), key=lambda pair: -len(pair[0]))
    spellings = Counter(text.casefold() for text in {text for text, _ in texts})
    return {
        letter: re.compile(rf"(?<![a-zA-Z\d_.-]){re.escape(text)}{_WORD_END}", re.I * (spellings[text.casefold()] == 1))
        for text, letter in texts
        if text
    }


def _holding(options: tuple[str, ...], phrase: str) -> set[str]:
    """The options that have this text, or else this value."""
    holders = {letter for letter, text in _texts(options).items() if text.fullmatch(phrase)}
    if holders or len(phrase) > _MAX_VALUE or not re.search(r"\d", phrase) or not has_value(phrase):
        return holders
    alike = ((at, one) for at, one in enumerate(options[:26]) if ("%" in one) == ("%" in phrase))
    return {ascii_uppercase[at] for at, one in alike if len(one) <= _MAX_VALUE and same(one, [phrase])}


def _named_exactly(options: tuple[str, ...], text: str) -> set[str]:
    """For a text that is only a letter, only an option, or a letter followed by an option."""
    phrase = tidied(text.replace("**", ""))
    letter, rest = split_label(phrase)
    if letter and not rest and letter in ascii_uppercase[: len(options) or None]:
        return {letter}
    holders = _holding(options, tidied(rest)) if letter and rest else set()
    return _holding(options, phrase) or (holders and ({letter} if letter in holders else {letter, *holders}))


def _named(options: tuple[str, ...], line: str) -> set[str]:
    sentence = first_sentence(line)
    if exactly := _named_exactly(options, line) or _named_exactly(options, sentence):
        return exactly
    # Each option's text becomes one private-use character, so that "Vitamin C" names neither option C
    # nor an option "Vitamin".
    phrase, stand_ins = tidied(sentence.replace("**", "")), {}
    for letter, text in _texts(options).items():
        if not re.fullmatch("[a-zA-Z]", options[ascii_uppercase.index(letter)]):
            stand_ins[letter] = chr(_FIRST_STAND_IN + ord(letter))
            phrase = text.sub(stand_ins[letter], phrase)
    named: set[str] = set()
    for clause in _CLAUSES.split(phrase):
        claim = _REASON.split(clause)[0]
        # After the answer, a clause is a remark unless it offers another one.
        remark = named and len(claim.split()) > 2 and not (_ALSO.search(claim) or _CHOOSES.search(claim))
        if not remark and not _RULED_OUT.search(claim):
            named |= {"".join(groups).upper() for groups in _LETTER.findall(claim)}
            named |= {letter for letter, stand_in in stand_ins.items() if stand_in in claim}
            named &= set(ascii_uppercase[: len(options) or None])
    return named
