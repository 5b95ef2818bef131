"""A row's prompt, from text or chat messages, and the check that it does not hold its own solution."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rshd.schemas.problem import Message, Problem
from rshd.stages.tasks.answers.marks import boxes, folded
from rshd.stages.tasks.data.cells import as_json, structured, text_of
from rshd.stages.tasks.data.table import BadRow

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "gpt": "assistant"}
_HASHES = re.compile(r"####[ \t]*([^\n]{1,200})"), re.compile(r"####[ \t]*['\"]?([^\s'\"]{1,200}+)(?<!\.)")
_CLOSING = re.compile(r"\b(?:answer|solution)(?: is:?|:)\s*([^\n]{1,200})\Z", re.I)
# This much text before a mark identifies a format example that other rows share.
_LEAD = 12
_MESSAGES = re.compile(r"""(?:array\()?[\[(]?\s*\{\s*\\?['"](?:role|content|from|value)\\?['"]\s*:""")
RENDERED = re.compile(r"<[|｜][^<>\s]{1,40}[|｜]>|<\|turn>|<start_of_turn>|\[INST\]|\A\s*(?:<bos>|<s>)")
"""Control tokens with which the output of a chat template begins."""
OPEN = re.compile(r'(?:<\w+>|<think>\s*</think>|```\w+|"""|[:{(=,])\s*\Z|<think>(?!.*</think>).*[^.!?\s]\s*\Z', re.S)
_OPENING = 200
"""Characters. A longer turn that stops short may have done the work."""
_SOLVED = re.compile(r"\\boxed\{[^}]|####\s*\S|</answer>|\banswer(?: is:?|:)\s*\w|```.+```", re.S | re.I)
MAX_PREFILL = 1000
"""Characters. A longer closing turn is a solution."""


class Chat(NamedTuple):
    prompt: str
    context: tuple[Message, ...] = ()
    reply: str = ""
    """Assistant turns after the last user turn, as written: a solution or a prefill."""
    is_chat: bool = False


def read_chat(cell: Any) -> Chat:
    value = structured(cell)
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        if not (text := text_of(cell)):
            raise BadRow("the prompt is empty, or neither text nor chat messages; fill it in")
        if _MESSAGES.match(text):
            raise BadRow("the prompt looks like chat messages, but is no list of them; write it as JSON")
        # In text that the model continues, white space at the ends is part of the prompt.
        return Chat(as_json(cell if RENDERED.search(text) or OPEN.search(text[-_OPENING:]) else text))
    turns = [_message(turn) for turn in value]
    last = max((index for index, (role, _) in enumerate(turns) if role == "user"), default=None)
    if last is None or not turns[last][1].strip():
        raise BadRow("the messages have no user turn, or the last one is empty; add the problem as one")
    if any(role == "system" for role, _ in turns[last:]):
        raise BadRow("a system message follows the last user turn; move it to the front")
    context = tuple(Message.model_validate({"role": role, "content": text_of(text)}) for role, text in turns[:last])
    reply = "\n".join(text for _, text in turns[last + 1 :]).replace("\r\n", "\n")
    return Chat(text_of(turns[last][1]) or "", context, reply if reply.strip() else "", True)


def prefills(answers: Mapping[str, set[str]], column: str, chosen: bool | None) -> dict[str, bool | None]:
    """Whether each closing turn is a prefill, given the answers of the rows that have it. None if that is unclear.

    A prefill tells nothing of the answer: rows of several answers share it, or it stops where the model is to go on.
    """

    def decide(reply: str, own: set[str]) -> bool | None:
        named = any(one and re.search(rf"(?<!\w){re.escape(one)}(?!\w)", reply, re.I) for one in own)
        if len(reply) > MAX_PREFILL or (len(own) == 1 and (named or _SOLVED.search(reply))):
            return False
        if (len(reply) <= _OPENING and OPEN.search(reply)) or (
            len(answers) == 1 and (len(own) > 1 or column == "prompt")
        ):
            return True
        # Other columns hold whole conversations, but TRL would continue the last turn of a `prompt`.
        return None if column == "prompt" else False

    return {reply: decide(reply, own) if chosen is None else chosen for reply, own in answers.items()}


def _message(turn: Any) -> tuple[str, str]:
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
    return known, as_json(content)


def _marks(problem: Problem) -> Iterator[tuple[str, str]]:
    """Each marked value that the model is shown, and the mark with the text that leads to it."""
    text = "\n".join([*(turn.content for turn in problem.context), problem.prompt, problem.prefill]).strip()
    found = [(box.start, box.end, box.text) for box in boxes(text)]
    found += [(mark.start(), mark.end(), mark[1]) for pattern in _HASHES for mark in pattern.finditer(text)]
    found += [(mark.start(), mark.end(), mark[1]) for mark in _CLOSING.finditer(text, max(0, len(text) - 220))]
    return ((value, text[max(0, start - _LEAD) : end]) for start, end, value in found)


def given_away(problems: Mapping[int, Problem]) -> dict[int, str]:
    """The problems whose prompts mark their answers, each with the cause.

    An example such as "write it like \\boxed{42}" is no solution, even where the answer happens to be 42.
    It is known by also standing in a problem that has another answer.
    """
    examples, own = set(), []
    for number, problem in problems.items():
        for value, mark in _marks(problem):
            if problem.answer and folded(value).replace(",", "") == folded(problem.answer).replace(",", ""):
                own.append((number, mark))
            else:
                examples.add(mark)
    cause = "the prompt contains its own marked solution ({!r}); remove it there"
    return {number: cause.format(mark[:72]) for number, mark in own if mark not in examples}
