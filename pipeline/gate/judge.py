"""The gate itself."""

from collections.abc import Sequence
from pathlib import Path

from rshd.audit.levels import audit
from rshd.compare.comparison import compare
from rshd.gate import bounds, evidence
from rshd.gate.outcome import GateResult, Result
from rshd.plan import settings
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Level
from rshd.schemas.criteria import Acceptance, Requirements


def read_criteria(path: Path | None = None) -> Acceptance:
    """By default `acceptance.yaml` in the current folder, or else the one that `rshd init` would put there."""
    local = Path("acceptance.yaml")
    path = path or (local if local.exists() else settings.shipped("acceptance"))
    return settings.validate(Acceptance, settings.read_mapping(path), str(path))


def tightened(acceptance: Acceptance, level: str | None, checkout: Path | None) -> Acceptance:
    """The command line can ask for more than the file does, never for less."""
    required = acceptance.require
    asked = settings.validate(Requirements, {"level": level or required.level}, "the command line")
    deepest = max(asked.level, required.level, key=lambda one: one.depth)
    changes = {"level": deepest, "checkout": str(checkout) if checkout else required.checkout}
    return acceptance.model_copy(update={"require": required.model_copy(update=changes)})


def gate(
    path: Path, acceptance: Acceptance, report: AuditReport | None = None, against: Sequence[Path] = ()
) -> GateResult:
    """No metric is read from a run that is damaged or unfinished."""
    files = audit(path, Level.FILES)
    if files.verdict != "passed":
        return GateResult((Result("files", False, "; ".join(dict.fromkeys(one.message for one in files.open_checks))),))
    run, comparison = Run(path), {}
    if against:
        comparison = compare([run, *map(Run, against)]).metrics
    results = (
        Result("files", True, f"sealed and whole; content {run.seal.content_sha256}"),
        *evidence.requirements(run, acceptance.require, files, report),
        *bounds.criteria(acceptance.criteria, run, comparison),
    )
    return GateResult(results, run.seal.remarks)
