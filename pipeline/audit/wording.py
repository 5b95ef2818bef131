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


def _rounding(report: AuditReport) -> Iterator[str]:
    if report.measures:
        yield f"\nIn {report.precision}, the largest found and the tolerance:"
    for name, measure in report.measures.items():
        yield f"  {name.replace('_', ' '):20} {measure.largest:9.2g} {measure.tolerance:9.2g}"
    if report.steerable_share is not None:
        yield (
            f"Of {report.tokens} tokens, {report.mismatched_tokens} were not the auditor's own choice, and "
            f"{report.steerable_share:.2%} had a second token within the tolerance."
        )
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
        [*_checks(report), *_rounding(report), f"\nAudit {report.verdict} at level {report.level}.{detail}"]
    )
