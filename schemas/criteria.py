"""The contents of `acceptance.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rshd.schemas.audit import Level, Tie
from rshd.schemas.base import Frozen, Sha256
from rshd.schemas.config import Precision

Number = Annotated[float, Field(strict=True)]
Bound = Number | dict[Precision, Number]


class Requirements(Frozen):
    commit: bool = True
    """The run names a commit."""
    clean: bool = True
    """Its source was the commit's, byte for byte."""
    level: Level | None = None
    """The audit went at least this deep. When unset, `files`, and no check of `rules` that could be made has failed."""
    sampled: bool = False
    """A spot check counts as reaching that level."""
    verified: tuple[Tie, ...] = ()
    """Ties to the outside that the audit must have checked."""
    checkout: str | None = None
    """A params file. The run's settings must be these, and its source and data those at hand."""
    precision: tuple[Precision, ...] | None = None
    """The precisions that are accepted."""
    task: Literal["diagnostic", "text"] | None = None
    """The only task that is accepted."""
    content_sha256: Sha256 | None = None
    """The only content that is accepted: every token, grade and weight."""

    @property
    def depth(self) -> int:
        return (self.level or Level.FILES).depth


class Criterion(Frozen):
    name: str | None = None
    """By default the metric's. Criteria with one name are reported as one."""
    metric: str
    min: Bound | None = None
    """Inclusive. A number, or one for each precision."""
    max: Bound | None = None
    over: Literal["each", "mean", "std", "min", "max", "comparison"] = "each"
    """Each seed, a statistic over the seeds, or the comparison with the runs given as `--against`."""
    task: Literal["diagnostic", "text"] | None = None
    """Applies to runs of this task only."""
    exact: bool = False
    """Does not apply to runs of 0.1.0, whose arithmetic was inexact."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError(f"the criterion on '{self.metric}' needs a min or a max")
        return self


class Acceptance(Frozen):
    require: Requirements = Field(default_factory=Requirements)
    criteria: tuple[Criterion, ...] = ()
