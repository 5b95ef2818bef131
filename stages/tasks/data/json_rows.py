"""JSON Lines and JSON, with numbers kept as they were written."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.cells import Written
from rshd.stages.tasks.data.names import PROMPTS, key
from rshd.stages.tasks.data.table import MAX_CHARACTERS, BadRow, Row, Table

_CONTENT = re.compile(r"[^\s\ufeff]")


def read(table: Table, name: str, lines: Iterator[str]) -> Iterator[Row]:
    """One value after another, so that neither the suffix nor the line breaks matter."""
    values = _values(name, lines)
    first = list(islice(values, 2))
    items = _items(name, first[0][1]) if len(first) == 1 else None
    table.words.append("JSON Lines" if items is None else "JSON")
    for place, value in chain(first, values) if items is None else ((f"item {n}", v) for n, v in enumerate(items, 1)):
        if isinstance(value, dict):
            yield Row(place, value)
        else:
            yield Row(place, {}, f"expected an object with named fields, found {str(value)[:40]!r}")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise BadRow(f"the key {twice!r} appears twice; remove one")
    return mapping


def _values(name: str, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=Written)
    # `text` begins in line `line`, and is used up as far as `end`.
    text, line, end = "", 1, 0
    while True:
        if not (content := _CONTENT.search(text, end)):
            line, text, end = line + text.count("\n", end), next(lines, ""), 0
            if not text:
                return
            continue
        line, start = line + text.count("\n", end, content.start()), content.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A value of several lines. Taking as many again each time keeps the work linear.
            if error.pos == len(text) and (more := "".join(islice(lines, 1 + text.count("\n", start)))):
                text, end = text[start:] + more, 0
                if len(text) <= MAX_CHARACTERS:
                    continue
                raise Refused(f"{name}: larger than the limit of {MAX_CHARACTERS >> 20} MiB; use JSON Lines") from None
            last = line + text.count("\n", start, error.pos)
            where = f"line {line}" + f" to line {last}" * (last > line)
            raise Refused(f"{name}, {where}: not valid JSON ({error.msg}, column {error.colno}); repair it") from error
        except (BadRow, ValueError, RecursionError) as error:
            raise Refused(f"{name}, line {line}: {error}") from error
        yield f"line {line}", value
        line += text.count("\n", start, end)


def _is_column(value: Any) -> bool:
    """A list that is not one row's conversation."""
    if not (isinstance(value, list) and value):
        return False
    return not (isinstance(value[0], dict) and ("role" in value[0] or "from" in value[0]))


def _items(name: str, document: Any) -> list[Any] | None:
    """The rows of a whole-file document, or None if it is itself one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    lists = {field: value for field, value in document.items() if _is_column(value)}
    records = [field for field, value in lists.items() if isinstance(value[0], dict)]
    prompts = [value for field, value in document.items() if key(field) in PROMPTS]
    if len(records) > 1 and not prompts:
        raise Refused(f"{name}: both {records[0]!r} and {records[1]!r} hold rows; save each as its own file")
    if records and not prompts:
        return list(lists[records[0]])
    # Whole columns, as `Dataset.to_dict` and `DataFrame.to_json` write them.
    columns = list(document.values())
    if columns and len(lists) == len(columns) and len(set(map(len, columns))) == 1:
        return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
    if columns and all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        if not prompts:
            return columns
        return [{field: column[index] for field, column in document.items()} for index in columns[0]]
    return None
