"""Does a note give the answer away? Pure and deterministic; docs/screen.md gives the rules."""

import re
from collections.abc import Iterator

from rshd.schemas.problem import Problem
from rshd.schemas.records import Leak
from rshd.stages.tasks.answers.tokens import Kind
from rshd.stages.tasks.leaks.incidental import SMALL
from rshd.stages.tasks.leaks.key import MAX_CHARACTERS, Key, key_for
from rshd.stages.tasks.leaks.letters import letter_leak
from rshd.stages.tasks.leaks.lists import entries, is_list, list_leak
from rshd.stages.tasks.leaks.passage import content, read
from rshd.stages.tasks.leaks.phrases import keyword_leak, phrase_leak
from rshd.stages.tasks.leaks.values import equation_leak, value_leak

APPROXIMATELY = r"\b(?:about|approx\w*|around|roughly|nearly|usd)\b|.*="
MAX_UNIT_WORDS = 3
"""With more words than this beside its numbers, an answer is prose and not a quantity with a unit."""


def find_leak(problem: Problem, note: str) -> Leak | None:
    """The first leak found, or None. A note that is too long to read is rejected whole."""
    if len(note) > MAX_CHARACTERS:
        return Leak(start=0, end=len(note), reason=f"too long to screen: over {MAX_CHARACTERS:,} characters")
    key = key_for(problem.prompt, problem.answer, problem.options)
    return next(filter(None, _searches(key, problem.answer, note)), None)


def _quoted(key: Key, answer: str, note: str) -> Leak | None:
    """The reference character for character, whether or not it can be parsed.

    A short one, or one that the problem gives, counts only where it is announced or boxed.
    """
    answer = answer.strip()
    if not 0 < len(answer) <= len(note):
        return None
    unmistakable = len(answer) > 6 and answer.lower() not in key.statement.lower()
    start = note.find(answer)
    while start >= 0:
        end = start + len(answer)
        before, after = note[max(0, start - 12) : start], note[end : end + 2]
        announced = before.endswith(("nswer is ", "\\boxed{")) and re.match(r"\}|\.(?!\d)|$", after)
        whole = not re.search(r"[\w.,-]$", before) and not re.match(r"\w|[.,]\d", after)
        if announced or (unmistakable and whole and not answer.isalpha()):
            return Leak(start=start, end=end, reason="states the answer")
        start = note.find(answer, start + 1)
    return None


def _searches(key: Key, reference: str, text: str) -> Iterator[Leak | None]:
    yield _quoted(key, reference, text)
    yield _quoted(key, key.answer.text, text)
    note = read(text)
    if key.letter:
        yield letter_leak(key, note)
    answer, values = key.answer, entries(key.answer)
    words = content(" ".join(token.text for token in answer.tokens if token.kind is Kind.WORD))
    # "12 newtons" is a quantity; "type 2 diabetes" is a name.
    named = bool(values and content(re.sub(APPROXIMATELY, "", answer.before(values[0].first))))
    prose = not values or named or len(words) > MAX_UNIT_WORDS
    if is_list(answer):
        yield list_leak(key, note)
    elif values and values[0].values and (not prose or abs(values[0].values[0]) > SMALL):
        yield value_leak(key, note, values[0])
    yield equation_leak(key, note)
    if prose or not all(term.values for term in values):
        yield phrase_leak(key, note)
        yield keyword_leak(key, note)
