"""A row's reference answer, as text."""

import re
from typing import Any

from rshd.stages.tasks.answers.marks import boxes, folded, marked_answer
from rshd.stages.tasks.data.cells import structured, text_of
from rshd.stages.tasks.data.table import BadRow

_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|ERROR!)|#{3,}")
_QUOTED_LIST = re.compile(r"[\[{]\s*['\"]")
_TAGS = re.compile(r".*<((?:final[_-]?)?ans(?:wer)?|output|result|solution)>(.*)</\1>\s*", re.S | re.I)
_STATED = re.compile(r"(?:^|(?<=\n)|(?<=\. ))(?:the )?(?:final )?answer(?: is:?|:) *(\S[^\n]{0,40}?)\.?\Z", re.I)
_EMPTY_MARK = re.compile(r"####\Z|\\(?:boxed|fbox)\s*\{\s*\}(?!.*(?:\\boxed|\\fbox|####))", re.S)
_SPACING = re.compile(r"\s|\\[,;! ]|\\(?:left|right)|[{}]|(?<=\\)[dt](?=frac)|^[a-z] ?=")
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
ASKS_FOR_SEVERAL = re.compile(
    r"separated? (?:\w+ ){0,4}?(?:by|with) (?:a )?comma|comma-separated|\b(?:find|enter|list|determine|give) all\b",
    re.I,
)


def read_answer(cell: Any, prompt: str) -> tuple[str, bool]:
    """The answer, and whether it was marked inside a longer text."""
    cell = structured(cell) if isinstance(cell, str) and _QUOTED_LIST.match(cell) else cell
    text = text_of(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell)
    if text is None:
        raise BadRow("the answer is a list or mapping; grade with your own function, or set answer_column to one value")
    if not text or _SPREADSHEET_ERROR.fullmatch(text):
        raise BadRow(f"the answer is {text or 'missing or empty'}; fill it in or remove the row")
    tagged = _TAGS.fullmatch(text[-4000:]) if text.endswith(">") else None
    if not (text := tagged[2].strip() if tagged else text) or _EMPTY_MARK.search(text):
        raise BadRow("the solution's last box, tag or #### is empty; fill it in or remove the row")
    if (marked := marked_answer(text)) is None:
        stated = _STATED.search(text, max(0, len(text) - 80))
        return stated[1] if stated else text, bool(tagged or stated)
    if "####" in text and text.endswith(marked):
        # GSM8K's own reader drops thousands separators, and so do the sets derived from it.
        return marked.replace(",", "") if _GROUPED.fullmatch(marked) else marked, True
    return _of_boxes(text, marked, prompt), True


def _of_boxes(solution: str, last: str, prompt: str) -> str:
    """Boxes apart from the last ones are parts of the answer or steps to it. Only the question tells which."""
    found = boxes(solution)
    values = {_SPACING.sub("", folded(box.text)): box.text for box in found}
    parts = {_SPACING.sub("", folded(part)) for part in (last, *last.split(","))}
    if len(values) < 2 or all(value in parts or text in last.split(", ") for value, text in values.items()):
        return found[-1].text if len(values) == 1 else last
    if ASKS_FOR_SEVERAL.search(prompt) and not re.search(r"\b(?:sum|product|how many|number of)\b", prompt, re.I):
        return ", ".join(values.values())
    raise BadRow("the solution has several boxes that differ; box the whole answer once, or set answer_column")


def is_worked(text: str, among_marked: bool) -> bool:
    """Where other rows mark their answers, a short sentence is a solution too."""
    return "\n" in text or len(text.split()) > 12 or (among_marked and len(_WORD.findall(text)) > 1)
