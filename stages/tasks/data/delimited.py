"""CSV, TSV and spreadsheets, with every cell kept as text."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.names import PROMPTS, key
from rshd.stages.tasks.data.table import MAX_CHARACTERS, Row, Table

DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
HEADER_WITHIN = 30
"""Lines."""


def read_text(table: Table, name: str, lines: Iterator[str]) -> Iterator[Row]:
    # The module's own limit is lower than ours, which is applied to whole rows.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    top, splits = list(islice(lines, HEADER_WITHIN)), []
    for index, line in enumerate(top):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                splits.append((_rank(table, index, cells), delimiter))
    if not splits:
        raise Refused(f"{name}: the file is empty")
    (_, _, above, _), table.delimiter = min(splits)
    table.words.append(f"{DELIMITERS[table.delimiter]}-separated text" + f", header on line {above + 1}" * bool(above))
    reader = csv.reader(chain(top[above:], lines), delimiter=table.delimiter, strict=True, skipinitialspace=True)

    def grid() -> Iterator[tuple[str, list[str]]]:
        line = above + 1
        try:
            for cells in reader:
                yield f"line {line}", cells
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise Refused(
                f"{name}, line {line}: a quoted cell is malformed ({error}); "
                'enclose the whole cell in double quotes and write each quote inside it as ""'
            ) from error

    return _rows(name, grid())


def read_workbook(table: Table, name: str, path: Path) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = [title for title in book.sheet_names if table.source.sheet in (None, title)]
        sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
    except CalamineError as error:
        raise Refused(f"{name}: not a readable workbook ({error}); save it again") from error
    filled = [title for title, grid in sheets.items() if grid]
    if len(filled) != 1:
        raise Refused(f"{name}: {len(filled)} sheets would be read; set sheet to one of {', '.join(book.sheet_names)}")
    # A spreadsheet shows 15 digits, and has no integers of its own.
    grid = [[f"{one:.15g}" if isinstance(one, float) else str(one) for one in row] for row in sheets[filled[0]]]
    above = min(_rank(table, index, cells) for index, cells in enumerate(grid[:HEADER_WITHIN]))[2]
    table.words.append(f"sheet {filled[0]!r}" + f", header in row {above + 1}" * bool(above))
    table.delimiter = "\t"
    return _rows(name, ((f"row {number}", cells) for number, cells in enumerate(grid[above:], above + 1)))


def _rank(table: Table, index: int, cells: list[str]) -> tuple[bool, bool, int, int]:
    """Least for the header: the first line with a prompt's name or, failing that, with several cells."""
    wanted = [table.source.prompt_column] if table.source.prompt_column else PROMPTS
    filled = {key(cell) for cell in cells if cell.strip()}
    named = any({key(column), key(column.partition(".")[0])} & filled for column in wanted)
    return not named, len(filled) < 2, index, -len(filled)


def _rows(name: str, grid: Iterable[tuple[str, list[str]]]) -> Iterator[Row]:
    grid = iter(grid)
    place, header = next(grid, ("", []))
    header = [cell.strip() for cell in header]
    names = [cell or f"column {index}" for index, cell in enumerate(header, 1)]
    if twice := [cell for index, cell in enumerate(names) if cell in names[:index]]:
        raise Refused(f"{name}, {place}: the column {twice[0]!r} appears twice; rename one")
    width = max((index for index, cell in enumerate(header, 1) if cell), default=0)
    keys = [key(cell) for cell in header[:width]]
    for place, cells in grid:
        fault = ""
        if any(map(str.strip, cells[width:])):
            fault = f"the row has more cells than the header's {width}; put double quotes around text with a separator"
        elif [key(cell) for cell in cells[:width] if len(cell) < 80] == keys:
            fault = "the header appears again; remove that line"
        if any(map(str.strip, cells)):
            padded = zip(names[:width], [*cells, *[""] * width], header, strict=False)
            yield Row(place, {column: cell for column, cell, titled in padded if titled or cell}, fault)
