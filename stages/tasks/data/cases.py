"""Rows of problem, answer and one text to judge: the input of `rshd grade` and `rshd screen`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.cells import as_json, text_of
from rshd.stages.tasks.data.gather import gather
from rshd.stages.tasks.data.layout import recognise, sample_of
from rshd.stages.tasks.data.load import check_usable
from rshd.stages.tasks.data.needs import Needs
from rshd.stages.tasks.data.sources import locate
from rshd.stages.tasks.data.table import BadRow, Table
from rshd.stages.tasks.data.understand import understand


@dataclass(frozen=True)
class Case:
    row: dict[str, Any]
    """As it was read, in strict JSON."""
    problem: Problem
    text: str


def read_cases(path: Path, column: str) -> list[Case]:
    """A response's row may lack an answer: its grader says whether it needs one."""
    table = Table(DataSource(path=str(path)))
    gather(table, locate(table), lambda _: dict, thin=False)
    judged = table.each(lambda _, cells: _judged(cells, column))
    check_usable(table, None)
    # The text to judge is a model's, so none of the checks on data apply to it.
    table.rows = {n: row._replace(cells=row.cells | {judged[n][0]: ""}) for n, row in table.rows.items()}
    cells = sample_of(table.rows.values())
    needs = Needs(answer=column != "response", wary=False)
    try:
        problems = understand(table, recognise(cells, table.source), needs, list(cells))
    except BadRow as error:
        raise Refused(f"{path}: {error}") from error
    rows = table.each(lambda _, cells: as_json(cells))
    check_usable(table, None)
    return [Case(rows[n] | {name: text}, problems[n], text) for n, (name, text) in judged.items()]


def _judged(cells: dict[str, Any], column: str) -> tuple[str, str]:
    name = names.spelled(column, cells)
    value = cells[name] if name else None
    text = value if value is None or isinstance(value, str) else text_of(value)
    if name is None or text is None:
        raise BadRow(f"there is no text under {column!r}; each row needs problem, answer and {column}")
    return name, text
