"""The column names that are recognised, most specific first, and how a name is looked up."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from rshd.stages.tasks.data.cells import structured
from rshd.stages.tasks.data.table import BadRow

PROMPTS = ("prompt", "messages", "problem", "question", "query", "instruction", "input", "conversations")
SOLUTIONS = ("solution", "output", "completion")
ANSWERS = (
    *("reward_model.ground_truth", "ground_truth", "final_answer", "expected_answer", "correct_answer"),
    *("answer", "answer_key", "answers", "answer_index", "gold", "reference", "target", "label", *SOLUTIONS),
)
OPTIONS = ("options", "choices")
SYSTEMS = ("system", "system_prompt")

Column = tuple[str, ...]
"""The keys that lead to a value, as the file spells them."""


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Names match whatever their case and however their words are joined."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def spelled(name: str, present: Iterable[str]) -> str | None:
    matches = [column for column in present if key(column) == key(name)]
    if len(matches) > 1 and name not in matches:
        raise BadRow(f"the columns {matches[0]!r} and {matches[1]!r} could both be {name!r}; rename one")
    return name if name in matches else next(iter(matches), None)


def find(names: Sequence[str], cells: dict[str, Any]) -> Column | None:
    """The first of these names that the row has. A dot steps into a nested value."""
    for name in names:
        if whole := spelled(name, cells):
            return (whole,)
        path: list[str] = []
        value: Any = cells
        for part in name.split("."):
            value = structured(value)
            step = spelled(part, value) if isinstance(value, dict) else None
            if step is None:
                break
            path, value = [*path, step], value[step]
        else:
            return tuple(path)
    return None


def value_at(cells: dict[str, Any], column: Column) -> Any:
    value: Any = cells
    for step in column:
        value = structured(value)
        if not isinstance(value, dict):
            return None
        value = value[step] if step in value else value.get(spelled(step, value))
    return value
