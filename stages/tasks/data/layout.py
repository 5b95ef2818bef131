"""Which columns of a table hold the prompt, the answer and the options."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from rshd.schemas.data import DataSource
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.names import Column
from rshd.stages.tasks.data.table import BadRow, Row

_WRONG = re.compile(r"(?:(?:incorrect|wrong)(?:answer|option|choice)?|distractor)(?:s|\d+|[a-z])?")
_LABELS = ([*ascii_lowercase], [*map(str, range(26))], [*map(str, range(1, 27))])


@dataclass(frozen=True)
class Layout:
    prompt: Column
    answer: Column | None
    """None when the answer is marked in the conversation's closing assistant turn, or there is none."""
    options: tuple[Column, ...]
    """One column of lists, or a column for each option."""
    wrong_only: bool
    """Whether the answer itself is missing from those options, as in GPQA."""
    passage: Column | None
    system: Column | None

    @property
    def keys(self) -> set[str]:
        columns = (self.prompt, self.answer, *self.options, self.passage, self.system)
        return {names.key(column[0]) for column in columns if column}


def sample_of(rows: Iterable[Row]) -> dict[str, Any]:
    """Every column, with its first value that is not empty, or None."""
    cells: dict[str, Any] = {}
    for row in rows:
        for name, value in row.cells.items():
            if cells.get(name) is None:
                cells[name] = None if value in ("", []) else value
    return cells


def recognise(cells: dict[str, Any], source: DataSource) -> Layout:
    filled = {name: value for name, value in cells.items() if value is not None}

    def column(setting: str, chosen: str | None, usual: Sequence[str] = ()) -> Column | None:
        found = names.find([chosen], cells) if chosen else names.find(usual, filled)
        if chosen and found is None:
            raise BadRow(f"{setting} is {chosen!r}, which is absent; set it to one of {listed(cells)}")
        return found

    if not (prompt := column("prompt_column", source.prompt_column, names.PROMPTS)):
        raise BadRow(f"no column is recognised as the prompt; set prompt_column to one of {listed(cells)}")
    answer = column("answer_column", source.answer_column, names.ANSWERS) or names.find(names.ANSWERS, cells)
    if answer == prompt:
        raise BadRow(f"{prompt[0]!r} cannot be both the prompt and the answer; set answer_column to another")
    for name in (*(source.columns or ()), *source.ignore_columns):
        column("a name in columns or ignore_columns", name)
    filled = {n: value for n, value in filled.items() if not names.spelled(n, source.ignore_columns)}
    named = source.options_column
    several = named.split(",") if named and not names.find([named], cells) else [named]
    options = tuple(filter(None, (column("options_column", one, names.OPTIONS) for one in several)))
    groups = families(cells.keys() - source.ignore_columns)
    # Bare a and b beside a numeric answer are the operands of a sum.
    if len(groups.get("", ())) < 4 and not (answer and str(names.value_at(cells, answer)).strip("(). ").isalpha()):
        groups.pop("", None)
    options = options or next((groups[stem] for stem in ("option", "choice", "") if stem in groups), ())
    wrong = tuple((name,) for name in filled if answer and not options and _WRONG.fullmatch(names.key(name)))
    passage = column("context_column", source.context_column)
    return Layout(prompt, answer, options or wrong, bool(wrong), passage, names.find(names.SYSTEMS, filled))


def listed(columns: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(columns)[:30])


def families(columns: Iterable[str]) -> dict[str, tuple[Column, ...]]:
    """Columns such as A, B, C or option_1, option_2, by what their names begin with."""
    spelled = {names.key(name): name for name in sorted(columns)}
    found: dict[str, tuple[Column, ...]] = {}
    for stem in sorted({key[:-1] for key in spelled}):
        for labels in _LABELS if stem else _LABELS[:1]:
            count = next((n for n, label in enumerate(labels) if stem + label not in spelled), len(labels))
            if count > 1 and stem not in found:
                found[stem] = tuple((spelled[stem + label],) for label in labels[:count])
    return found
