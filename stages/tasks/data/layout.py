"""Which columns of a table hold the prompt, the answer and the options."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from rshd.schemas.data import DataSource
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.names import Column
from rshd.stages.tasks.data.prompts import read_chat
from rshd.stages.tasks.data.table import BadRow, Table


@dataclass(frozen=True)
class Layout:
    prompt: Column
    answer: Column | None
    """None when the answer is marked in the conversation's closing assistant turn."""
    options: tuple[Column, ...]
    """One column of lists, or a column for each option."""
    system: Column | None


def recognise(table: Table, source: DataSource, needs_answer: bool) -> Layout:
    cells = _sample(table)
    prompt = _column(cells, "prompt_column", source.prompt_column, names.PROMPTS)
    if prompt is None:
        raise BadRow(f"no column is recognised as the prompt; set prompt_column to one of {_listed(cells)}")
    if not source.prompt_column and names.key(prompt[0]) not in ("prompt", "messages"):
        companion = names.find(names.COMPANIONS, {k: v for k, v in cells.items() if v and k != prompt[0]})
        if companion:
            raise BadRow(
                f"{companion[0]!r} may hold part of the problem in {prompt[0]!r}; join them in one column, "
                f"or set prompt_column to {prompt[0]} to leave it out"
            )
    filled = {name: value for name, value in cells.items() if value not in (None, "")}
    answer = _column(filled, "answer_column", source.answer_column, names.ANSWERS) or names.find(names.ANSWERS, cells)
    if needs_answer and answer is None and not read_chat(names.value_at(cells, prompt)).reply:
        raise BadRow(
            "no column is recognised as the answer, which the built-in graders need; grade with functions of "
            f"your own only, or set answer_column to one of {_listed(cells)}"
        )
    if answer == prompt:
        raise BadRow(f"{prompt[0]!r} cannot be both the prompt and the answer; set answer_column to another")
    listed = _column(filled, "options_column", source.options_column, names.OPTIONS)
    options = (listed,) if listed else _option_columns(cells, answer)
    return Layout(prompt, answer, options, names.find(("system", "system_prompt"), filled))


def _sample(table: Table) -> dict[str, Any]:
    """Every column, with its first value that is not empty."""
    cells: dict[str, Any] = {}
    for row in table.rows:
        for name, value in row.cells.items():
            if cells.get(name) in (None, "", []):
                cells[name] = value
    return {name: None if value == [] else value for name, value in cells.items()}


def _listed(cells: dict[str, Any]) -> str:
    return ", ".join(repr(name[:40]) for name in list(cells)[:30])


def _column(cells: dict[str, Any], setting: str, chosen: str | None, usual: Sequence[str]) -> Column | None:
    column = names.find([chosen] if chosen else usual, cells)
    if chosen and column is None:
        raise BadRow(f"{setting} is {chosen!r}, which is absent or empty; set it to one of {_listed(cells)}")
    return column


def _option_columns(cells: dict[str, Any], answer: Column | None) -> tuple[Column, ...]:
    """Columns such as A, B, C or option_1, option_2."""
    for prefix in ("option", "choice", ""):
        for labels in (ascii_lowercase, range(1, 27), range(26)) if prefix else (ascii_lowercase,):
            if labels == range(1, 27) and names.find([f"{prefix}0"], cells):
                continue
            found = [c for c in takewhile(bool, (names.find([f"{prefix}{x}"], cells) for x in labels)) if c]
            # Bare a and b beside a numeric answer are the operands of a sum.
            operands = not prefix and not (answer and str(names.value_at(cells, answer)).strip("(). ").isalpha())
            if len(found) > 1 and not (operands and len(found) < 4):
                return tuple(found)
    return ()
