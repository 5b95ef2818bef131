"""Columns that nothing reads, but that look like a part of the problem."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.marks import marked_answer
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.layout import families, listed
from rshd.stages.tasks.data.options import READINGS, read_options
from rshd.stages.tasks.data.table import BadRow

_PASSAGE = re.compile("(?:.*(?:context|passage|article|paragraph)|ctx|body|input|story|document|premise|table)s?")
_ASIDE = re.compile(
    "solution|expla|rational|reason|think|thought|cot|trace|traject|generat|respons|complet|output|answer|proof|hint"
    "|note|comment|remark|feedback|revis|source|licen|canary|meta|topic|subject|categor|rubric|test|work|step|formula"
    "|equation|original|translat|chosen|rejected|support|analys"
)
_NO_OPTIONS = re.compile("alias|accept|correct|tag|answers$")
_PROSE = re.compile(r"(?:\S+\s+){2}\S+[.?!](?:\s|$)|(?:\S+\s+){14}|[。？]")
_SAMPLED = 200

Pair = tuple[dict[str, Any], Problem]


def refuse_strays(pairs: Sequence[Pair], unread: Sequence[str], source: DataSource, prompt: str) -> None:
    unread = [name for name in unread if not names.spelled(name, source.ignore_columns)]
    # Naming a column that would be recognised anyway says that it is the whole prompt. So, less surely, do these.
    told, whole = names.key(source.prompt_column or "") in names.PROMPTS, prompt in ("prompt", "messages")
    for columns in [*([name for (name,) in group] for group in families(unread).values()), *([one] for one in unread)]:
        name, key, setting = columns[0], names.key(columns[0]), ""
        filled = list(islice((pair for pair in pairs if pair[0].get(name) not in (None, "", [])), _SAMPLED))
        apart = [str(cells[name]) for cells, problem in filled if not told and _apart(str(cells[name]), problem)]
        if not _PASSAGE.fullmatch(key):
            prose = (text for text in apart if _PROSE.search(text[:400]) and not marked_answer(text))
            apart = [] if whole or _ASIDE.search(key) else list(prose)
        if not _NO_OPTIONS.search(key) and 2 * sum(_has_options(columns, *pair) for pair in filled) > len(filled):
            setting = "options_column"
        if setting or (2 * len(apart) > len(filled) and len(columns) == 1):
            raise BadRow(
                f"{listed(columns)} may hold part of the problem, which the model would not see; set "
                f"{setting or 'context_column'} to {','.join(columns)}, or ignore_columns to [{', '.join(columns)}]"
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
