"""Does a note give the answer away? Pure and deterministic; docs/graders.md gives the rules."""

import re
from collections.abc import Iterator

from rshd.schemas.problem import Problem
from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.arithmetic import undefined
from rshd.stages.tasks.answers.equality import has_value
from rshd.stages.tasks.leaks.incidental import SMALL
from rshd.stages.tasks.leaks.key import MAX_CHARACTERS, Key, key_for
from rshd.stages.tasks.leaks.letters import letter_leak
from rshd.stages.tasks.leaks.lists import entries, list_leak
from rshd.stages.tasks.leaks.passage import read
from rshd.stages.tasks.leaks.phrases import keyword_leak, phrase_leak
from rshd.stages.tasks.leaks.values import equation_leak, value_leak

ANNOUNCEMENT = r"(?:nswer is |\\boxed\{)"
CLOSING = r"(?:\}|\.(?!\d)|$)"


def find_leak(problem: Problem, note: str) -> Leak | None:
    """The first leak found, or None. A note that is too long to read is rejected whole."""
    if len(note) > MAX_CHARACTERS:
        return Leak(start=0, end=len(note), reason=f"too long to screen: over {MAX_CHARACTERS:,} characters")
    key = key_for(problem.prompt, problem.answer, problem.options)
    return next(filter(None, _searches(key, problem.answer, note)), None)


def _quoted(answer: str, note: str) -> Leak | None:
    """The reference announced character for character, whether or not it can be parsed."""
    answer = answer.strip()
    quoted = answer and answer in note and re.search(f"{ANNOUNCEMENT}({re.escape(answer)}){CLOSING}", note)
    return Leak(start=quoted.start(1), end=quoted.end(1), reason="states the answer") if quoted else None


def _searches(key: Key, reference: str, text: str) -> Iterator[Leak | None]:
    yield _quoted(reference, text) or _quoted(key.answer.text, text)
    note = read(text)
    if key.letter:
        yield letter_leak(key, note)
    # "12 newtons" is a quantity; "type 2 diabetes" is a name.
    values, prose = entries(key.answer), not has_value(key.answer.text)
    if len(values) > 1:
        yield list_leak(key, note)
    elif values and (not prose or values[0].parts or abs(values[0].values[0]) > SMALL):
        yield value_leak(key, note, values[0])
    yield equation_leak(key, note)
    if prose or not values or any(undefined(term.values[0]) for term in values):
        yield phrase_leak(key, note)
        yield keyword_leak(key, note)
