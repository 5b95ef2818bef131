"""The reference answers of a table, as text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from rshd.stages.tasks.answers.marks import marked_answer
from rshd.stages.tasks.data.cells import text_of
from rshd.stages.tasks.data.options import FROM_ONE, FROM_ZERO, READINGS, ChoiceOptions
from rshd.stages.tasks.data.table import BadRow, Table

_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(?:[\d.]+,(?:\d\d?|\d{4,})|0,\d+)")
_DECIMAL_POINT = re.compile(r"-?\d*\.\d+")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|ERROR!)|#{3,}")
_MAX_WORDS = 12


def read_answer(cell: Any) -> tuple[str, bool]:
    """The answer, and whether it was marked inside a worked solution."""
    text = text_of(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell)
    if text is None:
        raise BadRow("the answer is a list or mapping, which needs your own grader; or set answer_column to one value")
    if not text or _SPREADSHEET_ERROR.fullmatch(text):
        raise BadRow(f"the answer is {text or 'missing or empty'}; fill it in or remove the row")
    marked = marked_answer(text)
    if marked is None:
        if text.endswith("####"):
            raise BadRow("nothing follows the answer's ####; fill it in or remove the row")
        return text, False
    # GSM8K's own reader drops thousands separators, and so do the sets derived from it.
    return marked.replace(",", "") if _GROUPED.fullmatch(marked) and "####" in text else marked, True


def is_worked(text: str) -> bool:
    return "\n" in text or len(text.split()) > _MAX_WORDS


def check_decimal_commas(table: Table, answers: Sequence[str]) -> None:
    """Spreadsheets that separate cells by semicolons write 1.5 as 1,5, which would be graded as a list."""
    if table.delimiter == ";" and not any(map(_DECIMAL_POINT.fullmatch, answers)):
        for row, answer in zip(table.rows, answers, strict=True):
            if _DECIMAL_COMMA.fullmatch(answer):
                cause = f"the answer {answer} may be a decimal or a list; write 1.5 or 1, 5"
                raise table.refusal(row, cause)


def as_letters(
    table: Table, answers: Sequence[str], options: Sequence[ChoiceOptions | None], *, integers: bool
) -> tuple[list[str], str]:
    """The answers with each choice as its letter, and how the file names its choices."""
    choices = {index: found for index, found in enumerate(options) if found}
    fitting: dict[str, dict[int, int | None]] = {}
    reached = 0
    for name, reading in READINGS.items():
        picks = {index: reading(answers[index], found) for index, found in choices.items()}
        misfit = next((index for index, pick in picks.items() if pick is None), None)
        if misfit is not None:
            reached = max(reached, misfit)
            continue
        fitting[name] = picks
        if name == "letter":
            break
    if not fitting:
        cause = f"the answer {answers[reached]!r} names no option; give each answer as a letter"
        raise table.refusal(table.rows[reached], cause)
    if integers and FROM_ZERO in fitting:
        # Typed integers are class labels, which count from 0.
        fitting.pop(FROM_ONE, None)
    (name, picks), *others = fitting.items()
    for other, rival in others:
        if differing := [index for index in picks if picks[index] != rival[index]]:
            cause = f"the answer {answers[differing[0]]!r} could be an option's {name} or its {other}; give letters"
            raise table.refusal(table.rows[differing[0]], cause)
    return [ascii_uppercase[picks[i] or 0] if i in picks else answer for i, answer in enumerate(answers)], name
