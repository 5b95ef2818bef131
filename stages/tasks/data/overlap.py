"""Problems that a training set and a held-out set share."""

import os
import re
import unicodedata
from collections.abc import Sequence

from rshd.schemas.problem import Problem
from rshd.stages.tasks.data.options import with_options

_QUOTES = str.maketrans("‘’“”", "''\"\"")
# "1 23" and "12 3" stay apart.
_BETWEEN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
# A shorter shared start or end is chance, not an instruction.
_MIN_INSTRUCTION = 12

Identity = tuple[str, ...]


def shared_problems(train: Sequence[Problem], held_out: Sequence[Problem]) -> list[tuple[int, int]]:
    """For each held-out problem that is also trained on: its first training row and its own row, from 0.

    White space, case, Unicode form, the system message and the order of options make no difference.
    Nor does an instruction that a set adds to every prompt, if the answers agree.
    """
    first: dict[Identity, int] = {}
    for index, forms in enumerate(identities(train)):
        for identity in forms:
            first.setdefault(identity, index)
    shared = []
    for index, forms in enumerate(identities(held_out)):
        if rows := [first[identity] for identity in forms if identity in first]:
            shared.append((min(rows), index))
    return shared


def identities(problems: Sequence[Problem]) -> list[tuple[Identity, ...]]:
    """Two problems that share one of these are the same problem."""
    stems = [_plain(problem.prompt.removesuffix(with_options("", problem.options))) for problem in problems]
    head, tail = _instruction(stems), _instruction([stem[::-1] for stem in stems])
    found: list[tuple[Identity, ...]] = []
    for problem, stem in zip(problems, stems, strict=True):
        turns = [_plain(turn.content) for turn in problem.context if turn.role != "system"]
        rest = (*turns, *sorted(map(_plain, problem.options)))
        forms = {stem, stem[head : len(stem) - tail] or stem}
        answered = (("answered", form.strip(".?:"), problem.answer, *rest) for form in forms)
        found.append((("whole", stem, *rest), *answered))
    return found


def _instruction(texts: list[str]) -> int:
    """The length of what all the texts begin with."""
    common = os.path.commonprefix(texts)  # noqa: RUF071 (these are not paths)
    return len(common) if len(common) >= _MIN_INSTRUCTION else 0


def _plain(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_QUOTES)
    return "".join(_BETWEEN_DIGITS.sub("_", text).casefold().split())
