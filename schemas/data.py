"""Where problems come from: the settings that name a data set, and what a plan records of it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rshd.schemas.base import Frozen, Positive, Settings, Sha256
from rshd.schemas.graders import Graders


class DataSource(Settings):
    path: str
    """A file, a hub data set, `builtin:arithmetic` or `builtin:control`."""
    subset: str | None = None
    """A hub data set's configuration."""
    split: str | None = None
    """A hub or built-in data set's split."""
    revision: str | None = None
    """A hub data set's branch, tag or commit."""
    prompt_column: str | None = None
    """Recognised when unset."""
    answer_column: str | None = None
    """Recognised when unset."""
    options_column: str | None = None
    """Recognised when unset."""
    prefill: bool | None = None
    """Whether closing assistant turns are prefills or solutions. Recognised when unset."""
    limit: Positive | None = None
    """Use the first rows only."""
    grader: Graders | None = None
    """This set's own grader, in place of the top-level one."""


def _source(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


def _named_sources(value: Any) -> Any:
    if value is None:
        return {}
    return {"test": value} if isinstance(value, str) or (isinstance(value, dict) and "path" in value) else value


Source = Annotated[DataSource, BeforeValidator(_source)]
SetName = Annotated[str, Field(pattern="^[a-z0-9][a-z0-9_-]{0,39}$")]


class DataConfig(Settings):
    train: Source | None = None
    """A path, or a mapping of the source settings."""
    eval: Annotated[dict[SetName, Source], BeforeValidator(_named_sources)] = {}
    """One held-out source, which is then named `test`, or a mapping from names to sources."""


class DataOrigin(Frozen):
    sha256: Sha256 | None
    """Of the user's file. Null for built-in and hub data."""
    layout: str
    problems: Positive
    grader: Graders
