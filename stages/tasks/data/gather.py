"""A source's rows, brought into memory without the columns and repeats that a run has no use for."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from statistics import mode
from typing import Any

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.files import read_file
from rshd.stages.tasks.data.sources import Files
from rshd.stages.tasks.data.table import MAX_CHARACTERS, MAX_PROBLEMS, MAX_ROW_CHARACTERS, MAX_ROWS, Row, Table

Cells = dict[str, Any]

SAMPLED_ROWS = 200
THINNED_FROM = 100_000
"""Rows. In a smaller set, repeats cost little and are left as they are."""


def _rows(table: Table, files: Files) -> Iterator[Row]:
    for name in files.names:
        label = name if name == table.source.path else f"{table.source.path}: {name}"
        rows = read_file(table, label, files.fetch(name))
        yield from rows if len(files.names) == 1 else (row._replace(place=f"{name}, {row.place}") for row in rows)


def gather(table: Table, files: Files, narrowing: Callable[[list[Row]], Callable[[Cells], Cells]], thin: bool) -> None:
    """`narrowing` learns from the first rows, which stay whole, what to keep of the others."""
    path, rows = table.source.path, islice(_rows(table, files), table.source.limit)
    if not (sample := list(islice(rows, SAMPLED_ROWS))):
        raise Refused(f"{path}: there are no rows; give a file with a header or field names, and data")
    narrow, size = narrowing(sample), 0
    first: dict[bytes, int] = {}
    # For each row, the number of the first that is like it. Rows alike share one record, and so its place.
    alike: list[int] = []
    for number, row in enumerate(chain(sample, rows), 1):
        text = repr(cells := narrow(row.cells))
        alike.append(first.setdefault(hashlib.sha256((text + row.fault).encode()).digest(), number))
        if alike[-1] == number:
            size += len(text)
            long = f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters; shorten or remove it"
            fault = long if len(text) > MAX_ROW_CHARACTERS else row.fault
            table.rows[number] = Row(row.place, cells if number > SAMPLED_ROWS else row.cells, fault)
        elif number <= THINNED_FROM:
            table.rows[number] = table.rows[alike[-1]]._replace(place=row.place)
        if size > MAX_CHARACTERS:
            raise Refused(
                f"{path}: the columns in use ({', '.join(cells)}) are larger than the limit of "
                f"{MAX_CHARACTERS >> 20} MiB; set limit, or set columns to those that your grader reads"
            )
        if number > MAX_ROWS or len(first) > MAX_PROBLEMS:
            break
    counts = Counter(alike)
    repeats = mode(counts.values()) if thin and len(alike) > THINNED_FROM else 1
    room = {number: max(1, round(count / repeats)) for number, count in counts.items()}
    if len(alike) > MAX_ROWS or sum(room.values()) > MAX_PROBLEMS:
        raise Refused(f"{path}: there are more than the limit of {MAX_PROBLEMS:,} rows; set limit, or split it")
    found, table.rows = table.rows, {}
    for number, like in enumerate(alike, 1):
        if room[like]:
            room[like] -= 1
            row = found.get(number) or found[like]
            (table.unusable if row.fault else table.rows)[number] = row
    table.words += [f"{len(alike):,} rows that repeat {repeats} times, kept once"] * (repeats > 1)
