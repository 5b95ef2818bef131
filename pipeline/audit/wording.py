"""An audit's report, for people."""

from collections.abc import Iterator

from rshd.metrics.scoring import describe_scoring
from rshd.schemas.audit import AuditReport, Status


def _checks(report: AuditReport) -> Iterator[str]:
    width = max(len(check.name) for check in report.checks)
    for check in report.checks:
        status = "FAILED" if check.status is Status.FAILED else check.status.replace("_", " ")
        coverage, message = f"{check.checked}/{check.total}", " ".join(check.message.split())
        yield f"{check.number:5}{check.name:{width}}  {status:14} {coverage:>11}  {message}".rstrip()


def conclusion(report: AuditReport) -> str:
    """The verdict, with all that limits it."""
    said = [f"Audit {report.verdict} at level {report.level}{', as a spot check' if report.spot_check else ''}."]
    if first := report.open_checks:
        return f"{said[0]} Check {first[0].number}: {' '.join(first[0].message.split())}"
    if spot := report.spot_check:
        chance = f"was found with probability {spot.detection_probability:.2f}"
        said.append(
            f"It took {spot.steps} of {spot.of} steps, so a lie in one step "
            f"{chance if spot.detection_probability else 'was found only if it lay in those named'}."
        )
    for status in (Status.PARTLY_CHECKED, Status.NOT_CHECKED):
        if ties := dict.fromkeys(one.tie for one in report.checks if one.tie and one.status is status):
            said.append(f"{status.replace('_', ' ').capitalize()}: {', '.join(ties)}.")
    return " ".join(said)


def describe(report: AuditReport) -> str:
    tokens = [f"{report.tokens:,} sampled tokens were repeated bit for bit, in {report.precision}."]
    below = [*describe_scoring(report.scoring), *(tokens if report.tokens else ()), conclusion(report)]
    return "\n".join([*_checks(report), "", *below])
