"""A row's prompt, from text or chat messages, and the check that it does not hold its own solution."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rshd.schemas.problem import Message, Problem
from rshd.stages.tasks.answers.marks import boxes, folded
from rshd.stages.tasks.data.cells import structured, text_of
from rshd.stages.tasks.data.table import BadRow

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "gpt": "assistant"}
_HASHES = re.compile(r"####[ \t]*([^\n]{1,200})")
_CLOSING = re.compile(r"\b(?:answer|solution)(?: is:?|:)\s*([^\n]{1,200})\Z", re.I)
# This much text before a mark identifies a format example that other rows share.
_LEAD = 12


class Chat(NamedTuple):
    prompt: str
    context: tuple[Message, ...] = ()
    reply: str = ""
    """Assistant turns after the last user turn. They are a solution, and never part of the prompt."""


def read_chat(cell: Any) -> Chat:
    value = structured(cell)
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        text = text_of(cell)
        if not text:
            raise BadRow(
                "the prompt is empty; fill it in" if text == "" else "the prompt is neither text nor chat messages"
            )
        return Chat(text)
    turns = [_message(turn) for turn in value]
    last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
    if last is None or not turns[last].content:
        raise BadRow("the messages have no user turn, or the last one is empty; add the problem as one")
    if any(turn.role == "system" for turn in turns[last:]):
        raise BadRow("a system message follows the last user turn; move it to the front")
    return Chat(turns[last].content, tuple(turns[:last]), "\n".join(turn.content for turn in turns[last + 1 :]))


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise BadRow("a chat message is not an object; give each a role and content")
    role, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
    if isinstance(content, list) and all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
        content = "".join(part["text"] for part in content)
    known = _ROLES.get(str(role).strip().lower())
    if known is None:
        raise BadRow(f"a message has the role {role!r}; use system, user or assistant")
    if not isinstance(content, str):
        raise BadRow(f"the {known} message has no text as its content; only text is supported")
    return Message.model_validate({"role": known, "content": text_of(content)})


def _shown(problem: Problem) -> str:
    return "\n".join([*(turn.content for turn in problem.context), problem.prompt])


def _marks(text: str) -> Iterator[tuple[int, int, str]]:
    yield from ((box.start, box.end, box.text) for box in boxes(text))
    for hashes in _HASHES.finditer(text):
        yield hashes.start(), hashes.end(), hashes[1]
        if words := hashes[1].split():
            yield (
                hashes.start(),
                hashes.start(1) + len(words[0]),
                words[0].strip("\"'") if words[0][-1] != "." else "",
            )
    if closing := _CLOSING.search(text, max(0, len(text) - 220)):
        yield closing.start(), closing.end(), closing[1]


def first_given_away(problems: Sequence[Problem]) -> tuple[int, str] | None:
    """The first problem whose prompt marks its answer, and that mark.

    An example such as "write it like \\boxed{42}" is no solution, even where the answer happens to be 42.
    It is known by also standing in a problem that has another answer.
    """
    examples: set[str] = set()
    for index, problem in enumerate(problems):
        text = _shown(problem)
        for start, end, value in _marks(text):
            if folded(value).replace(",", "") != folded(problem.answer).replace(",", ""):
                continue
            example = text[max(0, start - _LEAD) : end]
            if example in examples:
                continue
            if not any(other.answer != problem.answer and example in _shown(other) for other in problems):
                return index, text[start:end]
            examples.add(example)
    return None
