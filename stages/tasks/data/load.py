"""From a data source to problems, with an account of every row and column."""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rshd.schemas.data import MAX_SET_ASIDE, SMALL_SHARE, DataSource, SetAside
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.cells import structured, text_of
from rshd.stages.tasks.data.gather import Cells, gather
from rshd.stages.tasks.data.layout import Layout, listed, recognise, sample_of
from rshd.stages.tasks.data.needs import Needs
from rshd.stages.tasks.data.prompts import MAX_PREFILL, given_away, read_chat
from rshd.stages.tasks.data.sources import locate
from rshd.stages.tasks.data.strays import refuse_strays
from rshd.stages.tasks.data.table import BadRow, Row, Table
from rshd.stages.tasks.data.understand import understand


@dataclass(frozen=True)
class Loaded:
    problems: tuple[Problem, ...]
    layout: str
    """How the source was understood, in words."""
    sha256: str | None = None
    """Of the file's bytes, if the source is one file."""
    commit: str | None = None
    columns: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    causes: tuple[str, ...] = ()
    """Why rows were set aside: a line for each cause, with its places."""


def load(source: DataSource, needs: Needs = Needs()) -> Loaded:  # noqa: B008 (it is frozen)
    table = Table(source)
    files = locate(table)
    table.words += [f"{len(files.names):,} files"] * (len(files.names) > 1)
    try:
        gather(table, files, lambda sample: _narrowing(table, sample, needs), thin=needs.training)
        cells = sample_of([*table.rows.values(), *table.unusable.values()])
        layout, kept = recognise(cells, source), [name for name in cells if needs.keeps(name)]
        problems = understand(table, layout, needs, kept)
        unread = [name for name in cells if names.key(name) not in layout.keys | (needs.columns or set())]
        if needs.wary:
            pairs = [(table.rows[number].cells, problem) for number, problem in problems.items()]
            refuse_strays(pairs, unread, source, names.key(layout.prompt[0]))
    except BadRow as error:
        raise Refused(f"{source.path}: {error}") from error
    faults = dict(zip(problems, needs.faults(list(problems.values())), strict=False)) | given_away(problems)
    for number in filter(faults.get, faults):
        table.reject(number, faults[number])
    check_usable(table, SMALL_SHARE * needs.training if source.set_aside is None else source.set_aside)
    table.words += [f"columns not in the prompt: {listed(unread)}"] * bool(unread)
    sha256 = None
    if files.names == [source.path]:
        with files.fetch(source.path).open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    set_aside = (
        SetAside(row=n, reason=_cut(row.fault), text=_text(row, layout)) for n, row in sorted(table.unusable.items())
    )
    words, usable = "; ".join(dict.fromkeys(table.words)), tuple(problems[number] for number in table.rows)
    return Loaded(usable, words, sha256, files.commit, tuple(sorted(kept)), tuple(set_aside), _causes(table))


def _narrowing(table: Table, sample: list[Row], needs: Needs) -> Callable[[Cells], Cells]:
    """A column that is empty in the first rows may yet turn out to be the options, so it is read on."""
    cells = sample_of(sample)
    layout = recognise(cells, table.source)
    if needs.answer and not layout.answer and not read_chat(names.value_at(cells, layout.prompt)).reply:
        raise BadRow(
            "no column is recognised as the answer, which the built-in graders need; grade with functions of "
            f"your own only, or set answer_column to one of {listed(cells)}"
        )
    table.unused = {n for n in cells if not (cells[n] is None or needs.keeps(n) or names.key(n) in layout.keys)}
    solved = layout.answer and not (needs.keeps(layout.prompt[0]) or table.source.prefill)

    def narrow(cells: Cells) -> Cells:
        match cells.get(layout.prompt[0]) if solved else None:
            case [*_, {"role": "assistant", "content": str(reply)} as turn]:
                # Enough to tell it from a prefill. OpenR1's would fill gigabytes.
                turn["content"] = reply[: MAX_PREFILL + 1]
        return cells if table.unused.isdisjoint(cells) else {n: v for n, v in cells.items() if n not in table.unused}

    return narrow


def check_usable(table: Table, share: float | None) -> None:
    """With no share, there is no setting that allows one."""
    bad, count = len(table.unusable), len(table.unusable) + len(table.rows)
    if bad > min(math.ceil(round((share or 0) * count, 6)), most := min(MAX_SET_ASIDE, count - 1)):
        allow = f", or set set_aside to {math.ceil(100 * bad / count) / 100} to go on without them"
        lines = [f"{table.source.path}, {cause}" for cause in _causes(table)]
        closing = f"{bad:,} of {count:,} rows are unusable. Repair them" + allow * (share is not None and bad <= most)
        raise Refused("\n".join([*lines, closing]))


def _causes(table: Table) -> tuple[str, ...]:
    kinds: dict[str, list[Row]] = {}
    for _, row in sorted(table.unusable.items()):
        kinds.setdefault(re.sub(r"""['"].*['"]|\S*\d\S*""", "", row.fault), []).append(row)
    return tuple(
        f"{first.place}: {first.fault}"
        + (f" (and {len(rest):,} more, such as {'; '.join(row.place for row in rest[:5])})" if rest else "")
        for first, *rest in kinds.values()
    )


def _cut(text: str) -> str:
    return (text if len(text) <= 300 else f"{text[:145]} [...] {text[-145:]}").encode(errors="replace").decode()


def _text(row: Row, layout: Layout) -> str:
    """Its prompt and answer cells, which are alike in every format that the data may be saved in."""
    cells: list[Any] = [structured(names.value_at(row.cells, one)) for one in (layout.prompt, layout.answer) if one]
    return "\n".join(_cut(str(cell) if (text := text_of(cell)) is None else text) for cell in cells)
