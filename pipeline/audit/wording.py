"""An audit's report, for people."""

from collections.abc import Iterator

from rshd.schemas.audit import AuditReport, Status

_STATUS = {Status.PASSED: "passed", Status.FAILED: "FAILED", Status.NOT_CHECKED: "not checked"}


def _checks(report: AuditReport) -> Iterator[str]:
    width = max(len(check.name) for check in report.checks)
    for check in report.checks:
        coverage = f"{check.checked}/{check.total}"
        message = " ".join(check.message.split())
        yield f"{check.number:5}{check.name:{width}}  {_STATUS[check.status]:11} {coverage:>11}  {message}".rstrip()


def _coverage(report: AuditReport) -> Iterator[str]:
    if report.tokens:
        yield f"\n{report.tokens:,} sampled tokens were repeated bit for bit, in {report.precision}."
    if spot := report.spot_check:
        chance = f"was found with probability {spot.detection_probability:.2f}"
        yield (
            f"Spot check of {spot.steps} of {spot.of} steps: a lie in one step "
            f"{chance if spot.detection_probability else 'was found only if it lay in those named'}."
        )


def describe(report: AuditReport) -> str:
    unchecked = [one for one in report.checks if one.status is Status.NOT_CHECKED]
    if first := report.open_checks:
        detail = f" Check {first[0].number}: {' '.join(first[0].message.split())}"
    else:
        detail = f" Not checked: {', '.join(one.tie or one.name for one in unchecked)}." if unchecked else ""
    return "\n".join(
        [*_checks(report), *_coverage(report), f"\nAudit {report.verdict} at level {report.level}.{detail}"]
    )
