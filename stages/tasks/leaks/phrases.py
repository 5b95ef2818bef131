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


def _spelling(passage: Passage) -> list[tuple[int, str]]:
    skipped = (Kind.OPEN, Kind.CLOSE, Kind.STOP)
    return [
        (at, stem(token.text) if token.kind is Kind.WORD else token.text.lower())
        for at, token in enumerate(passage.tokens)
        if token.kind not in skipped and token.text not in (",", "the", "The")
    ]


def _predicated(note: Passage, term: Term) -> bool:
    """As in "it is Evelyn", "Evelyn is the fastest", "it is an ellipse"; not "whether it is even or odd"."""
    before, after = note.before(term.first), note.after(term.last)
    if re.search(UNDECIDED, before) or re.match(r"(?:, \w+ )?(?:, )?or\b", after):
        return announced(note, term)
    article = re.search(r"\b(?:a|an|the)$", before)
    widened = Term(term.first - bool(article), term.last, ())
    return asserted(note, widened) or (not (before and after) and not re.match(r"\w", after))


def phrase_leak(key: Key, note: Passage) -> Leak | None:
    """All of the answer's tokens, in order."""
    wanted = [text for _, text in _spelling(key.answer)]
    if not wanted:
        return None
    spelling = _spelling(note)
    texts = [text for _, text in spelling]
    words = " ".join(token.text.lower() for token in key.answer.tokens if token.kind is Kind.WORD)
    for start, text in enumerate(texts):
        if text != wanted[0] or texts[start : start + len(wanted)] != wanted:
            continue
        term = Term(spelling[start][0], spelling[start + len(wanted) - 1][0], ())
        if re.fullmatch(EVERYDAY, words) and len(wanted) == 1:
            noun_follows = words in ("no", "all", "both", "right") and re.match(
                r"(?!(?:at|as|because|since)\b)\w", note.after(term.last)
            )
            leaks = _predicated(note, term) and not noun_follows
        elif content(words) and content(words) <= content(key.statement):
            nearby = content(note.before(term.first) + " " + note.after(term.last)) - content(words)
            undecided = re.search(UNDECIDED, note.before(term.first) + " " + note.after(term.last))
            verdict = re.match(r"(?:is|was|has|wins|won|comes)\b", note.after(term.last))
            leaks = _predicated(note, term) or bool(not undecided and (verdict or nearby & key.asked))
        else:
            leaks = True
        if leaks:
            return note.leak(term, "states the answer's text")
    return None


def keyword_leak(key: Key, note: Passage) -> Leak | None:
    """Most of the words that set the answer apart from the problem and from the other options."""
    words = content(" ".join(token.text for token in key.answer.tokens if token.kind is Kind.WORD))
    others = " ".join(option for option in key.options if option != key.answer.text)
    telling = words - content(others) - content(key.statement) - content(EVERYDAY)
    hits = [at for at, token in enumerate(note.tokens) if token.kind is Kind.WORD and stem(token.text) in words]
    found = {stem(note.tokens[at].text) for at in hits}
    if telling and 2 * len(found & telling) >= len(telling) and 2 * len(found) >= len(words):
        return note.leak(Term(hits[0], hits[-1], ()), "uses the answer's own words")
    return None
