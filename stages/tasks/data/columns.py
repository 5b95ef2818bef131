"""The columns that a run keeps, as the JSON that a user's reward function is later given."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.cells import as_json, structured
from rshd.stages.tasks.data.layout import Layout
from rshd.stages.tasks.data.table import Table

_TYPES: tuple[tuple[re.Pattern[str], Callable[[str], Any]], ...] = (
    (re.compile(r"0|-?[1-9]\d{0,14}", re.A), int),
    (re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][+-]?\d\d?)?", re.A), float),
    (re.compile("true|false", re.I), lambda cell: cell.lower() == "true"),
)


def kept_columns(table: Table, layout: Layout, kept: Sequence[str]) -> dict[int, dict[str, Any]]:
    """In CSV a column of plain numbers or truth values gets that type, as under TRL. Answers stay text."""
    types: dict[str, Callable[[str], Any]] = {}
    for name in kept if table.delimiter else ():
        if name in ("reward_model", "extra_info"):
            types[name] = structured
        elif names.key(name) not in layout.keys | set(map(names.key, names.ANSWERS)):
            filled = {str(row.cells.get(name, "")).strip() for row in table.rows.values()} - {""}
            fitting = (convert for pattern, convert in _TYPES if all(map(pattern.fullmatch, filled)))
            if filled and (convert := next(fitting, None)):
                types[name] = convert

    def typed(name: str, cell: Any) -> Any:
        return (
            cell
            if name not in types or not isinstance(cell, str)
            else types[name](cell.strip())
            if cell.strip()
            else None
        )

    return table.each(lambda _, cells: as_json({name: typed(name, cells[name]) for name in kept if name in cells}))
