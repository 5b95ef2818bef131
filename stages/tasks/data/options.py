"""Multiple choice: the options of a row, and which of them an answer names."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from rshd.stages.tasks.answers.marks import unwrapped, without_fonts
from rshd.stages.tasks.answers.options import options_in
from rshd.stages.tasks.data.cells import structured, text_of
from rshd.stages.tasks.data.table import BadRow, Table

_LABEL = re.compile(r"\(?([A-Za-z])[.):]\s*")


class ChoiceOptions(NamedTuple):
    texts: tuple[str, ...]
    labels: tuple[str, ...]
    """What the data calls them, which need not be A, B, C."""


def read_options(cell: Any) -> ChoiceOptions:
    value = structured(cell)
    labels: Any = ascii_uppercase
    if isinstance(value, dict):
        labels, value = (
            (value["label"], value["text"]) if {"label", "text"} <= set(value) else (value, [*value.values()])
        )
    elif isinstance(value, str):
        value = options_in(value) or (value.split("|") if "|" in value else value.split("\n"))
    if not isinstance(value, list | tuple) or not isinstance(labels, str | list | dict):
        raise BadRow('the options are not a list; write them as ["first", "second"]')
    texts = [text_of(item) for item in value]
    while texts and texts[-1] == "":
        texts.pop()
    if not all(texts) or not 2 <= len(texts) <= len(ascii_uppercase):
        raise BadRow('expected 2 to 26 options, none empty; write them as ["first", "second"]')
    found = [_LABEL.match(text or "") for text in texts]
    if "".join(label[1].upper() for label in found if label) == ascii_uppercase[: len(texts)]:
        texts = [label.string[label.end() :] for label in found if label]
    return ChoiceOptions(tuple(map(str, texts)), tuple(str(label).upper() for label in labels)[: len(texts)])


def with_right_one(prompt: str, answer: str, wrong: Sequence[Any]) -> ChoiceOptions:
    """In an order that follows from the text alone, so that the right one has no fixed place."""
    cells = structured(wrong[0]) if len(wrong) == 1 and isinstance(structured(wrong[0]), list) else wrong
    texts = [answer, *filter(None, map(text_of, cells))]
    if answer in texts[1:]:
        raise BadRow("the answer is also given as a wrong option; remove it there")
    return read_options(sorted(texts, key=lambda text: hashlib.sha256(ascii((prompt, text)).encode()).digest()))


def with_options(prompt: str, texts: Sequence[str]) -> str:
    if options_in(prompt) == tuple(texts):
        return prompt
    return "\n".join(
        [prompt.rstrip(), *(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, texts, strict=False))]
    )


def by_label(answer: str, options: ChoiceOptions) -> int | None:
    answer = unwrapped(without_fonts(answer)).replace("\\ ", " ")
    label = answer.strip("(). ").upper()
    if (prefix := _LABEL.match(answer)) and answer[prefix.end() :] in map(unwrapped, options.texts):
        label = prefix[1].upper()
    return options.labels.index(label) if label in options.labels else None


def _by_text(answer: str, options: ChoiceOptions) -> int | None:
    for form in (str, str.casefold):
        if form(answer) in (texts := [form(text) for text in options.texts]):
            return texts.index(form(answer))
    return None


def _by_index(first: int) -> Callable[[str, ChoiceOptions], int | None]:
    def index(answer: str, options: ChoiceOptions) -> int | None:
        numbers = [str(first + offset) for offset in range(len(options.texts))]
        return numbers.index(answer) if answer in numbers else None

    return index


FROM_ZERO, FROM_ONE = "index from 0", "index from 1"
READINGS = {"letter": by_label, "text": _by_text, FROM_ZERO: _by_index(0), FROM_ONE: _by_index(1)}
"""The ways in which a file may name the right option. The one that fits the most rows is taken."""


def as_letters(
    table: Table, rows: Mapping[int, tuple[str, ChoiceOptions]], ways: Sequence[str], typed: bool
) -> dict[int, str]:
    """The letter that each row's answer names. `typed` integers are class labels, which count from 0 if they can."""
    fitting: dict[str, dict[int, int]] = {}
    for way in ways:
        fitting[way] = {n: pick for n, row in rows.items() if (pick := READINGS[way](*row)) is not None}
        if way == "letter" and len(fitting[way]) == len(rows):
            break
    most = max(map(len, fitting.values()))
    if typed and len(fitting.get(FROM_ZERO, ())) == most:
        fitting.pop(FROM_ONE, None)
    way, *rivals = (way for way, picks in fitting.items() if len(picks) == most)
    for number, (answer, _) in rows.items():
        if number not in fitting[way]:
            table.reject(number, f"the answer {answer[:80]!r} names no option; give each answer as a letter")
        elif other := next((one for one in rivals if fitting[one].get(number) != fitting[way][number]), None):
            raise BadRow(f"the answer {answer[:80]!r} could be an option's {way} or its {other}; give letters")
    table.words.append(f"the right one given by its {way}")
    return {number: ascii_uppercase[pick] for number, pick in fitting[way].items()}
