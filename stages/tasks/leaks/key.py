"""What the screen looks for, worked out once for each problem."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from string import ascii_uppercase

from rshd.stages.tasks.answers.options import split_label, split_options
from rshd.stages.tasks.answers.units import unit
from rshd.stages.tasks.leaks.passage import Passage, content, read

MAX_CHARACTERS = 10_000
"""The most that is read of any one text."""
POSSIBLE_UNIT = r"\b(?!in\b)(?<!')[a-z]+"
ASKING = r"(?i)\b(?:how|what|which|who|find|compute|calculate|determine|evaluate|solve|simplify)\b[^.?!\n]*"


@dataclass(frozen=True)
class Key:
    answer: Passage
    """For multiple choice, the text of the right option."""
    letter: str
    """Empty unless the problem is multiple choice."""
    options: tuple[str, ...]
    statement: str
    """The prompt without its options, which are not givens."""
    question: str
    """The statement's last asking clause, in lower case."""

    @cached_property
    def asked(self) -> set[str]:
        return content(self.question)

    @cached_property
    def units(self) -> set[str | None]:
        """Those in which the answer may be wanted."""
        words = re.findall(POSSIBLE_UNIT, f"{self.question} {self.answer.text}") + ["dollar"] * ("$" in self.statement)
        return set(map(unit, words))


@lru_cache(maxsize=1024)
def key_for(prompt: str, answer: str, options: tuple[str, ...]) -> Key:
    statement, listed = split_options(prompt)
    options, answer = options or listed, answer.strip()[:MAX_CHARACTERS]
    by_letter = dict(zip(ascii_uppercase, options, strict=False))
    letter, rest = split_label(answer)
    if letter and (letter in by_letter if rest else options or letter in answer):
        answer = rest or by_letter.get(letter, "")
    else:
        letter = next((letter for letter, option in by_letter.items() if option == answer), "")
    # Reading less of a huge prompt finds fewer givens, which can only reject more.
    statement = (statement if letter else prompt)[-MAX_CHARACTERS:]
    clauses = re.findall(ASKING, statement) or [statement]
    return Key(read(answer[:MAX_CHARACTERS]), letter, options, statement, clauses[-1].lower())


@lru_cache(maxsize=64)
def givens(statement: str) -> Passage:
    """Read only when a note holds the answer's value, which few do."""
    return read(statement)
