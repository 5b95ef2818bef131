"""Where problems come from: the settings that name a data set, and what a plan records of it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rshd.schemas.base import Frozen, Positive, Settings, Sha256
from rshd.schemas.graders import Graders

SMALL_SHARE = 0.05
"""Of a training set's rows, rounded up: what is set aside unasked."""
MAX_SET_ASIDE = 50_000
"""Rows of one set. The plan lists them all."""


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding; use a name such as utf-8, cp1252 or shift-jis") from None
    return name


Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class DataSource(Settings):
    path: str
    """A file, a pattern, a folder, a hub data set, `builtin:arithmetic` or `builtin:control`."""
    subset: str | None = None
    """A hub data set's configuration."""
    split: str | None = None
    """A hub or built-in data set's split."""
    revision: str | None = None
    """A hub data set's branch, tag or commit."""
    sheet: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None
    """Which sheet of a workbook, if several are filled."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Of a text file, such as `cp1250`. Recognised when unset."""
    decimal: Literal["point", "comma"] | None = None
    """The answers' decimal sign: `point` or `comma`. Recognised when unset."""
    prompt_column: str | None = None
    """Recognised when unset."""
    answer_column: str | None = None
    """Recognised when unset."""
    options_column: str | None = None
    """One column, or several with commas between. Recognised when unset."""
    context_column: str | None = None
    """A passage, which is put before the prompt."""
    ignore_columns: Names = ()
    """Columns that look like a passage or options, but are no part of the problem."""
    columns: Names | None = None
    """The columns that your functions read. Worked out from their source when unset."""
    prefill: bool | None = None
    """Whether closing assistant turns are prefills or solutions. Recognised when unset."""
    set_aside: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    """The share of rows that may be unusable. When unset, 0.05 for training and 0 for a held-out set."""
    limit: Positive | None = None
    """Read the first rows only."""
    grader: Graders | None = None
    """This set's own grader, in place of the top-level one."""


def _source(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


def _named_sources(value: Any) -> Any:
    if value is None:
        return {}
    if not isinstance(value, dict) or "path" not in value:
        return {"test": value} if isinstance(value, str) else value
    # `--set data.eval.test.limit=8` puts a named set beside the keys of the single source, whose name is test.
    named = {key: one for key, one in value.items() if key == "test" or isinstance(one, dict)}
    single, test = {key: one for key, one in value.items() if key not in named}, named.get("test", {})
    return named | {"test": single | test if isinstance(test, dict) else test}


Source = Annotated[DataSource, BeforeValidator(_source)]
SetName = Annotated[str, Field(pattern="^[a-z0-9][a-z0-9_-]{0,39}$")]


class DataConfig(Settings):
    train: Source | None = None
    """A path, or a mapping of the source settings."""
    eval: Annotated[dict[SetName, Source], BeforeValidator(_named_sources)] = {}
    """One held-out source, which is then named `test`, or a mapping from names to sources."""


class SetAside(Frozen):
    row: Positive
    """Counted from 1 among the source's rows."""
    reason: str
    text: str
    """The row's prompt and answer cells, each without its middle if it is long."""


class DataOrigin(Frozen):
    sha256: Sha256 | None
    """Of the user's file. Null for built-in and hub data, and for several files."""
    layout: str
    problems: Positive
    grader: Graders
    commit: Annotated[str, Field(pattern="^[0-9a-f]{40}$")] | None = None
    """Of a hub data set."""
    columns: tuple[str, ...] = ()
    """Those of the source that the problems keep."""
    set_aside: tuple[SetAside, ...] = ()
