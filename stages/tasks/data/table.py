"""Rows as the readers found them, which of them are unusable, and the limits on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from rshd.schemas.data import DataSource

T = TypeVar("T")

MAX_CHARACTERS = 512 * 2**20
"""Of what is held in memory: the columns in use, or one JSON document."""
MAX_ROW_CHARACTERS = 1_000_000
MAX_PROBLEMS = 1_000_000
MAX_ROWS = 4_000_000
"""With repeats."""


class BadRow(Exception):
    """What is wrong with one row, and the fix. The caller adds the file and the place."""


class Row(NamedTuple):
    place: str
    """Such as "line 7", for messages."""
    cells: dict[str, Any]
    fault: str = ""


@dataclass
class Table:
    source: DataSource
    rows: dict[int, Row] = field(default_factory=dict)
    """By their numbers, from 1."""
    unusable: dict[int, Row] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    """How it was understood, with all that was passed over."""
    unused: set[str] = field(default_factory=set)
    """Columns that a reader may skip."""
    delimiter: str | None = None
    """Set when every cell is text, whatever it stands for."""

    def reject(self, number: int, cause: object) -> None:
        self.unusable[number] = self.rows.pop(number)._replace(fault=str(cause))

    def each(self, read: Callable[[int, dict[str, Any]], T]) -> dict[int, T]:
        """A value for each row's number and cells. A row that has none becomes unusable."""
        values = {}
        for number, row in list(self.rows.items()):
            try:
                values[number] = read(number, row.cells)
            except BadRow as error:
                self.reject(number, error)
        return values
