"""A grader setting: one name, or a weighted list of them."""

from pathlib import PurePath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rshd.schemas.base import Settings

BUILT_IN = ("math", "exact", "choice")


class GraderItem(Settings):
    name: str
    """A built-in grader, `auto`, or `FILE.py:NAME`."""
    weight: Annotated[float, Field(strict=True, ge=-1e6, le=1e6)] = 1.0


def _items(value: Any) -> Any:
    return [{"name": one} if isinstance(one, str) else one for one in value] if isinstance(value, list) else value


Graders = Annotated[
    str | Annotated[tuple[GraderItem, ...], Field(min_length=1, max_length=32)], BeforeValidator(_items)
]


def items_of(graders: Graders) -> tuple[GraderItem, ...]:
    return (GraderItem(name=graders),) if isinstance(graders, str) else graders


def labelled(graders: Graders) -> dict[str, GraderItem]:
    """By what records, metrics and `grading.pass_by` call each: its function, or `FILE.FUNCTION` if two share one."""
    items = items_of(graders)
    functions = [item.name.rpartition(":")[2] for item in items]
    return {
        function if functions.count(function) == 1 else PurePath(item.name).name.replace(".py:", "."): item
        for function, item in zip(functions, items, strict=True)
    }


def deciding(graders: Graders, pass_by: str | None) -> str | None:
    """The label of the item that says pass or fail, if that is clear."""
    items = labelled(graders)
    named = [
        label
        for label, item in items.items()
        if len(items) == 1 or pass_by in (label, item.name) or (pass_by == "auto" and item.name in BUILT_IN)
    ]
    return named[0] if len(named) == 1 else None
