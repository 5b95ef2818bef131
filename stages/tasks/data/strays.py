"""Columns that nothing reads, but that look like a part of the problem."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.marks import marked_answer
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.layout import families
from rshd.stages.tasks.data.options import READINGS, read_options
from rshd.stages.tasks.data.table import BadRow

_PASSAGE = re.compile("(?:context|ctx|passage|body|input|article|story|paragraph|document|premise|table|scenario)s?")
_ASIDE = re.compile(
    "solution|expla|rational|reason|think|thought|cot|trace|traject|generat|respons|complet|output|answer|proof|hint"
    "|note|comment|remark|feedback|revis|source|licen|canary|meta|topic|subject|categor|rubric|test|work|step|formula"
    "|equation|original|translat|chosen|rejected|support|analys"
)
_NO_OPTIONS = re.compile("alias|accept|correct|tag|answers$")
_PROSE = re.compile(r"(?:\S+\s+){4}\S+[.?!](?:\s|$)|(?:\S+\s+){14}|[。？]")

Pair = tuple[dict[str, Any], Problem]


def refuse_strays(pairs: Sequence[Pair], unread: Sequence[str], *, whole: bool) -> None:
    """`whole`: by its column's name the prompt is complete, so only a passage's usual names raise doubt."""
    for group in [
        *families(unread).values(),
        *(((name,),) for name in unread if not _NO_OPTIONS.search(names.key(name))),
    ]:
        columns = [name for (name,) in group]
        filled = [pair for pair in pairs if pair[0].get(columns[0]) not in (None, "", [])]
        if 2 * sum(_has_options(columns, *pair) for pair in filled) > len(filled):
            _refuse(columns, "the options", "options_column")
    for name in unread:
        known = bool(_PASSAGE.fullmatch(names.key(name)))
        texts = [(cells[name], problem) for cells, problem in pairs if cells.get(name)]
        if known or not (whole or _ASIDE.search(names.key(name))):
            apart = [str(text) for text, problem in texts if _apart(str(text), problem)]
            prose = [text for text in apart if _PROSE.search(text[:400]) and not marked_answer(text)]
            if 2 * len(apart if known else prose) > len(texts):
                _refuse([name], "part of the problem", "context_column")


def _refuse(columns: list[str], what: str, setting: str) -> None:
    raise BadRow(
        f"{', '.join(map(repr, columns))} may hold {what}, which the model would not see; "
        f"set {setting} to {','.join(columns)}, or set ignore_columns to [{', '.join(columns)}]"
    )


def _apart(text: str, problem: Problem) -> bool:
    shown = [*(turn.content for turn in problem.context), problem.prompt]
    return not any(text.strip() in one for one in shown) and problem.prompt[:60] not in text


def _has_options(columns: list[str], cells: dict[str, Any], problem: Problem) -> bool:
    """Whether the answer names one of some options that the prompt does not show."""
    with suppress(BadRow):
        options = read_options([cells.get(name) for name in columns] if len(columns) > 1 else cells[columns[0]])
        named = any(reading(problem.answer, options) is not None for reading in READINGS.values())
        return named and not problem.options and not all(text in problem.prompt for text in options.texts)
    return False
