"""Columns that nothing reads, but that look like a part of the problem."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.marks import marked_answer
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.layout import families, listed
from rshd.stages.tasks.data.options import READINGS, ChoiceOptions, by_label, read_options
from rshd.stages.tasks.data.table import BadRow

_PASSAGE = re.compile("(?:.*(?:context|passage|article|paragraph)|ctx|body|input|story|document|premise|table)s?")
_ASIDE = re.compile(
    "solution|expla|rational|reason|think|thought|cot|trace|traject|generat|respons|complet|output|answer|proof|hint"
    "|note|comment|remark|feedback|revis|source|licen|canary|meta|topic|subject|categor|rubric|test|work|step|formula"
    "|equation|original|translat|chosen|rejected|support|analys"
)
_NO_OPTIONS = re.compile("alias|accept|correct|tag|answers$")
_PROSE = re.compile(r"(?:\S+\s+){2}\S+[.?!](?!\w)|(?:\S+\s+){14}|[。？]")
_SAMPLED = 200

Pair = tuple[dict[str, Any], Problem]


def refuse_strays(pairs: Sequence[Pair], unread: Sequence[str], source: DataSource, prompt: str) -> None:
    # Naming a column that would be recognised anyway says that it is the whole prompt. So, less surely, do these.
    told, whole = names.key(source.prompt_column or "") in names.PROMPTS, prompt in ("prompt", "messages")
    nested = (f"{n}.{k}" for cells, _ in pairs[:1] for n in unread if isinstance(cells.get(n), dict) for k in cells[n])
    unread = [n for n in (*unread, *(() if whole else nested)) if not names.spelled(n, source.ignore_columns)]
    rest = [name for name in unread if not _ASIDE.search(names.key(name))]
    for group in [*([name for (name,) in one] for one in families(unread).values()), *([one] for one in unread), rest]:
        rows = (([_value(cells, name) for name in group], problem) for cells, problem in pairs)
        filled = list(islice((row for row in rows if any(row[0])), _SAMPLED))
        key = names.key("".join(group[:1]).rpartition(".")[2])
        apart = [str(cells[0]) for cells, problem in filled if len(cells) == 1 and _apart(str(cells[0]), problem)]
        if not _PASSAGE.fullmatch(key):
            prose = (text for text in apart if _PROSE.search(text[:400]) and not marked_answer(text))
            apart = [] if whole or _ASIDE.search(key) else list(prose)
        # Of columns with nothing in common, only an answer that is a letter suggests options.
        ways = [] if _NO_OPTIONS.search(key) else [by_label] if group is rest else list(READINGS.values())
        options = 2 * sum(_has_options(*row, ways) for row in filled) > len(filled)
        if options or (2 * len(apart) > len(filled) and not told):
            raise BadRow(
                f"{listed(group)} may hold part of the problem, which the model would not see; set "
                f"{'options' if options else 'context'}_column to {','.join(group)}, "
                f"or ignore_columns to [{', '.join(group)}]"
            )


def _value(cells: dict[str, Any], name: str) -> Any:
    return cells[name] if name in cells else names.value_at(cells, tuple(name.split(".", 1)))


def _apart(text: str, problem: Problem) -> bool:
    shown = [*(turn.content for turn in problem.context), problem.prompt]
    return not any(text.strip() in one for one in shown) and problem.prompt[:60] not in text


def _has_options(
    cells: list[Any], problem: Problem, ways: Sequence[Callable[[str, ChoiceOptions], int | None]]
) -> bool:
    """Whether the answer names one of some options that the prompt does not show."""
    with suppress(BadRow):
        options = read_options(cells if len(cells) > 1 else cells[0])
        named = any(reading(problem.answer, options) is not None for reading in ways)
        shown = problem.options or f"({problem.answer})" in problem.prompt
        return named and not shown and not all(text in problem.prompt for text in options.texts)
    return False
