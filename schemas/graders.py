"""A grader setting: one name, or a weighted list of them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rshd.schemas.base import Settings

BUILT_IN = ("math", "exact", "choice")


class GraderItem(Settings):
    name: str
    """A built-in grader, `auto`, or `FILE.py:NAME`."""
    weight: Annotated[float, Field(strict=True)] = 1.0

    @property
    def label(self) -> str:
        """What records, metrics and `grading.pass_by` call it: the name without its file."""
        return self.name.rpartition(":")[2]


def _items(value: Any) -> Any:
    return [{"name": one} if isinstance(one, str) else one for one in value] if isinstance(value, list) else value


Graders = Annotated[
    str | Annotated[tuple[GraderItem, ...], Field(min_length=1, max_length=32)], BeforeValidator(_items)
]


def items_of(graders: Graders) -> tuple[GraderItem, ...]:
    return (GraderItem(name=graders),) if isinstance(graders, str) else graders
