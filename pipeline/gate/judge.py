"""The gate itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.compare.comparison import compare
from rshd.gate import bounds, evidence
from rshd.gate.outcome import GateResult, Result
from rshd.metrics.scoring import describe_scoring, scoring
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
    asked = settings.validate(Requirements, {"level": level}, "the command line")
    deepest = asked.level if asked.level and asked.depth >= required.depth else required.level
    changes = {"level": deepest, "checkout": str(checkout) if checkout else required.checkout}
    return acceptance.model_copy(update={"require": required.model_copy(update=changes)})


def _evidence(path: Path, required: Requirements, given: Sequence[AuditReport]) -> list[Result]:
    """With no audit given, the gate makes the one that is required."""
    files = audit(path, Level.FILES)
    if files.verdict != "passed":
        return [Result("files", False, "; ".join(dict.fromkeys(one.message for one in files.open_checks)))]
    run = Run(path)
    if not given and (required.depth > Level.FILES.depth or required.verified):
        given = [audit(path, required.level or Level.FILES, AuditOptions(repo=Path.cwd()))]
    if required.level is None and all(one.level is Level.FILES for one in given):
        # An author can seal false metrics again. This audit may lack their grader, so only its failures count.
        unasked = audit(path, Level.RULES)
        given = [*given, unasked] if unasked.failures else given
    # A failure in any audit stands. Otherwise the deepest counts.
    report = max(given, key=lambda one: (bool(one.failures), not one.open_checks, one.level.depth), default=None)
    whole = Result("files", True, f"sealed and whole; content {run.seal.content_sha256}")
    return [whole, *evidence.requirements(run, required, files, report)]


def gate(
    path: Path, acceptance: Acceptance, reports: Sequence[AuditReport] = (), against: Sequence[Path] = ()
) -> GateResult:
    """No metric is read from a run that is damaged or unfinished."""
    seals = {other: evidence.seal_on_disk(other) for other in against}
    # A report on none of the runs is held against the first, and fails there.
    own = evidence.seal_on_disk(path)
    strays = [one for one in reports if one.seal_sha256 not in (own, *seals.values())]
    results = _evidence(path, acceptance.require, strays or [one for one in reports if one.seal_sha256 == own])
    if not results[0].passed:
        return GateResult(tuple(results))
    run = Run(path)
    comparison = compare([run, *map(Run, against)]).metrics if against else {}
    # Another arm has other settings, and so other content.
    shared = acceptance.require.model_copy(update={"checkout": None, "content_sha256": None})
    for other, seal in seals.items():
        found = _evidence(other, shared, [one for one in reports if one.seal_sha256 == seal])
        results += [replace(one, name=f"{one.name} of {other}") for one in found]
    results += bounds.criteria(acceptance.criteria, run, comparison)
    return GateResult(tuple(results), (*describe_scoring(scoring(run.config)), *run.seal.remarks))
