"""The requirements on a run's evidence. Results deeper than `files` come from an audit, never from the run."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rshd.audit.checks import checks_due
from rshd.audit.wording import conclusion
from rshd.gate.outcome import Result
from rshd.plan import settings
from rshd.plan.changes import stale
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Level, Status, Tie
from rshd.schemas.criteria import Requirements
from rshd.schemas.errors import Damaged, Refused, Unsupported


def _without_tolerances(report: Any) -> Any:
    """Of an audit by 0.1.0, only the levels that had no tolerance for a forger to spend."""
    if not (isinstance(report, dict) and "measures" in report):
        return report
    old = AuditReport.model_validate({key: one for key, one in report.items() if key in AuditReport.model_fields})
    kept = tuple(one for one in old.checks if one.level.depth <= Level.RULES.depth or one.status is Status.FAILED)
    level = min(old.level, Level.RULES, key=lambda one: one.depth)
    return old.model_copy(update={"level": level, "checks": kept, "tokens": 0, "sampled": False, "spot_check": None})


def read_audit(path: Path) -> AuditReport:
    try:
        return AuditReport.model_validate(_without_tolerances(json.loads(settings.read_text(path))))
    except (ValueError, RecursionError):
        raise Refused(f"{path} is not an audit report; write one with `rshd audit RUN --json > FILE`") from None


def seal_on_disk(path: Path) -> str | None:
    """Its digest, whether or not the run's other files match it."""
    try:
        return Run(path).seal_sha256
    except (Damaged, Unsupported):
        return None


def _audit(run: Run, required: Requirements, report: AuditReport) -> Result:
    """The checks decide. What a report says of its own verdict, level and coverage counts only if they bear it out."""
    if report.seal_sha256 != run.seal_sha256:
        return Result("audit", False, f"expected a report on seal {run.seal_sha256}, found {report.seal_sha256}")
    if report.open_checks:
        return Result("audit", False, f"{report.verdict}; {report.open_checks[0].message}")
    if report.level.depth < required.depth:
        return Result("audit", False, f"expected level {required.level}, found {report.level}")
    holding = {one.number for one in report.checks if one.status.holds}
    short = [one for one in checks_due(report) if one.number not in holding]
    # Only the deeper levels can be spot checks.
    if missing := [one.number for one in short if not (report.spot_check and one.level.depth > Level.RULES.depth)]:
        return Result("audit", False, f"the report is of level {report.level}, but check {missing[0]} has not passed")
    if short and not required.sampled and required.depth > Level.RULES.depth:
        return Result("audit", False, "expected a whole audit, found a spot check")
    return Result("audit", True, conclusion(report))


def _tie(tie: Tie, report: AuditReport) -> Result:
    found = {one.status for one in report.checks if one.tie == tie}
    if not found or not all(status.holds for status in found):
        partly = found & {Status.PASSED, Status.PARTLY_CHECKED}
        return Result(
            f"verified {tie}", False, f"the audit {'only partly checked' if partly else 'did not check'} the {tie}"
        )
    return Result(f"verified {tie}", True, "checked" if Status.PASSED in found else "does not apply")


def _checkout(run: Run, params: Path) -> Result:
    found = stale(run, settings.load_config(params))
    return Result(
        "checkout",
        not found,
        f"differs in {', '.join(found[:5])}" if found else "source, data and params match",
    )


def requirements(run: Run, required: Requirements, files: AuditReport, report: AuditReport | None) -> Iterator[Result]:
    plan = run.plan
    differences = "; ".join(plan.source.differences[:3])
    if not run.config.trains:
        yield Result("trained", False, "this is a pilot, which trained nothing")
    if required.commit:
        yield Result("commit", plan.commit is not None, plan.commit or differences)
    if required.clean and (plan.commit or not required.commit):
        clean = plan.commit is not None and not differences
        yield Result("clean", clean, "the source is the commit's" if clean else f"{differences}; commit, and run again")
    if report:
        yield _audit(run, required, report)
    for tie in required.verified:
        yield _tie(tie, report if report and report.seal_sha256 == run.seal_sha256 else files)
    if required.checkout:
        yield _checkout(run, Path(required.checkout))
    if required.precision is not None:
        found = run.config.precision
        yield Result("precision", found in required.precision, f"{found}; accepted: {', '.join(required.precision)}")
    if required.task:
        yield Result("task", run.config.task == required.task, f"{run.config.task}; accepted: {required.task}")
    if wanted := required.content_sha256:
        content = run.seal.content_sha256
        yield Result(
            "content", content == wanted, wanted if content == wanted else f"expected {wanted}, found {content}"
        )
