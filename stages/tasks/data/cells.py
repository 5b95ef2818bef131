"""Single values: as the text that was written, and as strict JSON."""

import ast
import json
import math
import re
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Self
from warnings import catch_warnings

from rshd.schemas.base import MAX_INTEGER
from rshd.stages.tasks.data.table import BadRow

NUMBER_TAG = "$number"
"""`{"$number": "nan"}` stands for a number that strict JSON cannot hold."""
MAX_DEPTH = 32

_SURROGATE = re.compile("[\ud800-\udfff]")
_STRUCTURE = re.compile(r"\s*(?:\[\s*(?:[\[{'\"\d-]|np\.|array\()|\{\s*['\"])")
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|,\s*dtype=[^)]*|(?:array|np\.\w+)\(|[\w.+-]+|\S""", re.S
)


class Written(float):
    """A JSON decimal that remembers its spelling, so that 1.50 and 1e3 stay as they are."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


def text_of(value: Any) -> str | None:
    """A scalar as text: empty if it is missing, None if it is no scalar."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, Written):
        return value.text
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    return str(value) if isinstance(value, int | float | Decimal | date | time) else None


def structured(value: Any) -> Any:
    """The list or mapping that a flat file holds as JSON, Python or NumPy text; any other value as it is."""
    if isinstance(value, str) and _STRUCTURE.match(value):
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_float=Written)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), catch_warnings(action="ignore"):
            return ast.literal_eval(_as_python(value))
    return value


def _as_python(text: str) -> str:
    """NumPy writes `array(['a' 'b'], dtype=object)`: without its comma, Python would join the two strings."""
    parts = ["("]
    for token in _TOKEN.findall(text):
        if token[0] != "," or token == ",":
            apart = parts[-1] not in ("(", "[", "{", ",", ":") and token not in (")", "]", "}", ",", ":")
            parts += [","] * apart + ["(" if token[-1] == "(" else "None" if token == "nan" else token]
    return "".join(parts[1:])


def as_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        if not value.isascii() and (half := _SURROGATE.search(value)):
            raise BadRow(f"{half[0]!r} is half of a character; repair or remove it")
        return value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) <= MAX_INTEGER else {NUMBER_TAG: str(value)}
    if isinstance(value, float):
        return float(value) if abs(value) <= MAX_INTEGER else {NUMBER_TAG: repr(float(value))}
    if depth > MAX_DEPTH:
        raise BadRow(f"values are nested more than {MAX_DEPTH} deep; flatten them")
    if isinstance(value, dict):
        if NUMBER_TAG in value:
            raise BadRow(f"the key {NUMBER_TAG!r} is reserved; rename it")
        return {as_json(str(name)): as_json(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, depth + 1) for item in value]
    if isinstance(value, Decimal | date | time | timedelta):
        return str(value)
    raise BadRow(f"a column holds {type(value).__name__} data, and only text problems are supported; drop it")


def restored(value: Any) -> Any:
    """The inverse of `as_json` for numbers."""
    if isinstance(value, list):
        return [restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if NUMBER_TAG in value:
        text = value[NUMBER_TAG]
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return {name: restored(item) for name, item in value.items()}
