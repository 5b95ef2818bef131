"""A note, a prompt or an answer once it has been read, and the words around any place in it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer

from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.expressions import OPERANDS, Term, expressions
from rshd.stages.tasks.answers.tokens import Kind, Token, tokenise

REACH = 9
"""Tokens of context on either side."""
FILLER = (
    "a|an|the|of|in|on|at|to|for|from|by|with|and|or|but|so|as|is|are|was|were|be|been|it|its|it's|he|she|"
    "they|his|her|their|them|you|your|we|this|that|these|those|there|has|have|had|do|does|did|what|which|"
    "who|how|many|much|will|would|can|if|then|than|when|find|because|into|not"
)
MEASURES = {"long": "length", "wide": "width", "tall": "height", "high": "height", "deep": "depth"}
MEASURES |= {"old": "age", "far": "distance", "fast": "speed", "average": "mean", "remain": "left"}
MEASURES |= {"price": "cost", "chance": "probability", "begin": "start"}


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    tokens: list[Token]
    terms: list[Term]

    def before(self, at: int) -> str:
        """The sentence up to a token: lower case, one space between tokens, no brackets."""
        return " ".join(reversed(_sentence(reversed(self.tokens[max(0, at - REACH) : at]))))

    def after(self, at: int) -> str:
        return " ".join(_sentence(self.tokens[at + 1 : at + 1 + REACH]))

    def between(self, left: Term, right: Term) -> str:
        return " ".join(token.text.lower() for token in self.tokens[left.last + 1 : right.first])

    def operands(self, term: Term) -> list[Token]:
        return [token for token in self.tokens[term.first : term.last + 1] if token.kind in OPERANDS]

    def words(self) -> str:
        return " ".join(token.text.lower() for token in self.tokens if token.kind is Kind.WORD)

    def source(self, term: Term) -> str:
        return self.text[self.tokens[term.first].start : self.tokens[term.last].end]

    def leak(self, term: Term, reason: str) -> Leak:
        return Leak(start=self.tokens[term.first].start, end=self.tokens[term.last].end, reason=reason)


def read(text: str) -> Passage:
    tokens = tokenise(text)
    return Passage(text, tokens, expressions(tokens))


def _sentence(tokens: Iterable[Token]) -> list[str]:
    texts = []
    for token in tokens:
        if token.kind is Kind.STOP:
            break
        if token.kind not in (Kind.OPEN, Kind.CLOSE):
            texts.append(token.text.lower())
    return texts


@lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    root: str = snowballstemmer.stemmer("english").stemWord(MEASURES.get(word.lower(), word.lower()[:40]))
    # Snowball leaves Latin and Greek endings: mitochondrion and mitochondria, nucleus and nuclei.
    return re.sub(r"(?<=\w{4})(?:on|um|us|al|[aie])$", "", root)


def content(words: str) -> set[str]:
    """The stems of the words that carry meaning."""
    return {stem(word) for word in re.findall(r"[^\W\d_]{2,}", words.lower()) if not re.fullmatch(FILLER, word)}
