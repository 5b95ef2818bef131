"""Rows of problem, answer and one text to judge: the input of `rshd grade` and `rshd screen`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.problem import Problem
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.cells import as_json, text_of
from rshd.stages.tasks.data.files import read_file
from rshd.stages.tasks.data.load import understand
from rshd.stages.tasks.data.table import BadRow, Row


@dataclass(frozen=True)
class Case:
    row: dict[str, Any]
    """As it was read, in strict JSON."""
    problem: Problem
    text: str


def read_cases(path: Path, column: str) -> list[Case]:
    table = read_file(path, names.PROMPTS)
    judged = table.each(lambda cells: _judged(cells, column))
    # The text to judge is a model's, so none of the checks on data apply to it.
    pairs = list(zip(table.rows, judged, strict=True))
    rest = replace(table, rows=[Row(row.place, row.cells | {name: ""}) for row, (name, _) in pairs])
    problems = understand(rest, DataSource(path=str(path)), column != "response").problems
    return [
        Case(cells | {name: text}, problem, text)
        for cells, problem, (name, text) in zip(rest.each(as_json), problems, judged, strict=True)
    ]


def _judged(cells: dict[str, Any], column: str) -> tuple[str, str]:
    name = column if column in cells else names.spelled(column, cells)
    value = cells[name] if name else None
    text = value if value is None or isinstance(value, str) else text_of(value)
    if name is None or text is None:
        raise BadRow(f"there is no text under {column!r}; each row needs problem, answer and {column}")
    return name, text
