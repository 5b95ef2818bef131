"""What an audit reports."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import computed_field, model_validator

from rshd.schemas.base import Count, Frozen, Sha256
from rshd.schemas.config import Precision


class Level(StrEnum):
    FILES = "files"
    RULES = "rules"
    SAMPLES = "samples"
    UPDATES = "updates"

    @property
    def depth(self) -> int:
        return list(Level).index(self)


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    PARTLY_CHECKED = "partly_checked"
    NOT_CHECKED = "not_checked"
    DOES_NOT_APPLY = "does_not_apply"

    @classmethod
    def covering(cls, checked: int, total: int, whole: bool = True) -> "Status":
        """Of a check that found nothing false. Unless `whole`, it did not get to see all that there is."""
        if whole and checked == total:
            return cls.PASSED if total else cls.DOES_NOT_APPLY
        return cls.PARTLY_CHECKED if checked else cls.NOT_CHECKED

    @property
    def holds(self) -> bool:
        return self in (Status.PASSED, Status.DOES_NOT_APPLY)


Tie = Literal["commit", "data", "signature", "plan", "parent", "grader"]


class Check(Frozen):
    number: str
    """As in the manual's list of checks."""
    name: str
    level: Level
    status: Status
    checked: Count
    total: Count
    """Coverage is `checked` of `total`."""
    message: str = ""
    """The first false record, or what to supply."""
    tie: Tie | None = None
    """Set for a tie to the outside."""
    required: bool = True
    """Whether leaving it unchecked makes the audit incomplete. Ties are not, nor is what a spot check left out."""

    @model_validator(mode="before")
    @classmethod
    def _no_more_than_covered(cls, values: Any) -> Any:
        match values:
            case {"status": Status.PASSED, "checked": int(checked), "total": int(total)}:
                return values | {"status": Status.covering(checked, total)}
        return values


class SpotCheck(Frozen):
    steps: Count
    of: Count
    detection_probability: float
    """That a lie confined to one step was among the steps checked. 0 if they were not drawn at random."""


class AuditReport(Frozen):
    seal_sha256: Sha256 | None
    """Null for a run that is unfinished or unreadable."""
    plan_sha256: Sha256 | None = None
    """Names such a run, if it has a plan at all."""
    level: Level
    sampled: bool = False
    """Only a random part of the run was checked at the deeper levels."""
    checks: tuple[Check, ...]
    precision: Precision | None = None
    tokens: Count = 0
    """Sampled tokens that were checked with the model."""
    spot_check: SpotCheck | None = None
    scoring: dict[str, str] = {}
    """The settings that define the run's scores, where they are not the defaults."""

    @model_validator(mode="before")
    @classmethod
    def _without_verdict(cls, values: Any) -> Any:
        """A stored verdict is never believed."""
        return {key: one for key, one in values.items() if key != "verdict"} if isinstance(values, dict) else values

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["passed", "failed", "incomplete"]:
        return "failed" if self.failures else "incomplete" if self.open_checks else "passed"

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAILED]

    @property
    def open_checks(self) -> list[Check]:
        """Those that keep the audit from passing: the failures, or else the required checks that were not made."""
        return self.failures or [one for one in self.checks if one.required and not one.status.holds]
