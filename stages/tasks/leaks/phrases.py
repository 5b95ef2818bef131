"""An answer found by its words, in any inflection."""

import re

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.expressions import Term
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.cues import announced, asserted
from rshd.stages.tasks.leaks.key import Key
from rshd.stages.tasks.leaks.passage import Passage, content, stem

EVERYDAY = r"yes|no|true|false|none|even|odd|right|left|both|neither|all|same"
"""Answers that are also everyday words: "no need to", "even if"."""
UNDECIDED = r"\b(?:whether|if|either|or|between|versus|vs)\b"
DETERMINER = r"(?:no|all|both|right) (?!(?:at|as|because|since)\b)\w"
ARTICLE = r"\b(?:a|an|the)$"
VERDICT = r"(?:is|was|has|wins|won|comes)\b"


def _spelling(passage: Passage) -> list[tuple[int, str]]:
    skipped = (Kind.OPEN, Kind.CLOSE, Kind.STOP)
    return [
        (at, stem(token.text) if token.kind is Kind.WORD else token.text.lower())
        for at, token in enumerate(passage.tokens)
        if token.kind not in skipped and token.text not in (",", "the", "The")
    ]


def _predicated(key: Key, note: Passage, term: Term) -> bool:
    """As in "it is Evelyn", "Evelyn is the fastest", "it is an ellipse"; not "whether it is even or odd"."""
    before, after = note.before(term.first), note.after(term.last)
    if re.search(UNDECIDED, f"{before} {after}") or re.match(DETERMINER, f"{key.answer.words()} {after}"):
        return announced(note, term)
    widened = Term(term.first - bool(re.search(ARTICLE, before)), term.last, ())
    about_the_question = (content(f"{before} {after}") - content(key.answer.text)) & key.asked
    stands_apart = not (before and after) and not re.match(r"\w", after)
    return bool(asserted(note, widened) or re.match(VERDICT, after) or about_the_question or stands_apart)


def phrase_leak(key: Key, note: Passage) -> Leak | None:
    """All of the answer's tokens, in order. An everyday word, or the problem's own, must be asserted."""
    wanted, spelling = [text for _, text in _spelling(key.answer)], _spelling(note)
    texts, words = [text for _, text in spelling], key.answer.words()
    for start in range(len(texts) if wanted else 0):
        if texts[start] == wanted[0] and texts[start : start + len(wanted)] == wanted:
            term = Term(spelling[start][0], spelling[start + len(wanted) - 1][0], ())
            common = re.fullmatch(EVERYDAY, words) or (content(words) and content(words) <= content(key.statement))
            if not common or _predicated(key, note, term):
                return note.leak(term, "states the answer's text")
    return None


def keyword_leak(key: Key, note: Passage) -> Leak | None:
    """Most of the words that set the answer apart from the problem and from the other options."""
    words = content(key.answer.words())
    others = " ".join(option for option in key.options if option != key.answer.text)
    telling = words - content(others) - content(key.statement) - content(EVERYDAY)
    hits = [at for at, token in enumerate(note.tokens) if token.kind is Kind.WORD and stem(token.text) in words]
    found = {stem(note.tokens[at].text) for at in hits}
    if telling and 2 * len(found & telling) >= len(telling) and 2 * len(found) >= len(words):
        return note.leak(Term(hits[0], hits[-1], ()), "uses the answer's own words")
    return None
