"""What is known about each run: the report's own `files` audit, and the caller's deeper ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from rshd.audit import checks
from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.audit.wording import conclusion
from rshd.gate.evidence import read_audit, seal_on_disk
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Check, Level, Status
from rshd.schemas.errors import Refused

# From the least that is known about a check to the most.
_ORDER = (Status.NOT_CHECKED, Status.PARTLY_CHECKED, Status.DOES_NOT_APPLY, Status.PASSED, Status.FAILED)


class Standing(StrEnum):
    PASSED = "passed"
    PARTIAL = "partly checked"
    NOT_CHECKED = "not checked"
    UNFINISHED = "unfinished"
    FAILED = "failed"


@dataclass(frozen=True)
class Examined:
    name: str
    run: Run | None
    """None if its files are damaged or an audit found a lie, so that nothing in them is shown."""
    seal_sha256: str | None
    checks: tuple[Check, ...]
    levels: dict[Level, Standing]
    failure: Check | None
    """Being unfinished is none."""
    conclusions: tuple[str, ...]
    """What `rshd audit` says: in the caller's audits, or else in the report's own."""

    @property
    def depth(self) -> int:
        """How many levels have passed whole, counting from the first."""
        return [*(one is Standing.PASSED for one in self.levels.values()), False].index(False)

    @property
    def verified(self) -> list[str]:
        return [check.tie for check in self.checks if check.tie and check.status is Status.PASSED]


def _merged(reports: Sequence[AuditReport]) -> dict[str, Check]:
    """By number. A failure in any audit stands. Otherwise the widest result counts."""
    found: dict[str, Check] = {}
    for check in (check for report in reports for check in report.checks):
        rivals = found.get(check.number, check), check
        found[check.number] = max(rivals, key=lambda one: (_ORDER.index(one.status), one.checked))
    return found


def _standing(level: Level, reports: Sequence[AuditReport], found: dict[str, Check]) -> Standing:
    if any(check.level is level and check.status is Status.FAILED for check in found.values()):
        return Standing.FAILED
    due = {rule.number for report in reports for rule in checks.checks_due(report) if rule.level is level}
    made = [found[number] for number in due & found.keys()]
    if due and len(due) == sum(check.status.holds for check in made):
        return Standing.PASSED
    return Standing.PARTIAL if any(check.checked for check in made) else Standing.NOT_CHECKED


def _slots(report: AuditReport) -> list[int]:
    return [check.total for check in report.checks if check.number == checks.SLOTS.number]


def _same_run(given: AuditReport, own: AuditReport) -> bool:
    """A run without a sound seal is known by its plan and by how many slots it has."""
    if given.seal_sha256 or own.seal_sha256:
        return given.seal_sha256 == own.seal_sha256
    return (given.plan_sha256, _slots(given)) == (own.plan_sha256, _slots(own))


def _examine(path: Path, name: str, files: AuditReport, given: Sequence[AuditReport]) -> Examined:
    audits = [one for one in given if _same_run(one, files)]
    found = _merged([files, *audits])
    levels = {level: _standing(level, [files, *audits], found) for level in Level}
    broken = [check.number for check in files.open_checks if not check.tie and check.number != checks.HELD.number]
    unfinished = broken == [checks.SEAL.number] and not Run(path).sealed
    failed = (check for check in found.values() if check.status is Status.FAILED)
    failure = next((check for check in failed if not (unfinished and check.number == checks.SEAL.number)), None)
    if unfinished and not (failure and failure.level is Level.FILES):
        levels[Level.FILES] = Standing.UNFINISHED
    run = Run(path) if (unfinished or not broken) and not failure else None
    said = tuple(map(conclusion, audits or [files]))
    return Examined(name, run, files.seal_sha256, tuple(found.values()), levels, failure, said)


def _names(paths: Sequence[Path]) -> list[str]:
    """Without the folders above, which are no business of the reader's."""
    counts = Counter(path.name for path in paths)
    return [
        path.name if counts[path.name] == 1 else f"{path.name} ({number})" for number, path in enumerate(paths, start=1)
    ]


def examine(folders: Sequence[Path], audit_files: Sequence[Path]) -> list[Examined]:
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    for path in paths:
        if not any((path / name).exists() for name in (layout.PLAN, layout.SEAL)):
            raise Refused(f"{path} is not a run: it has no {layout.PLAN}. Name the run folders themselves.")
    given = [read_audit(file) for file in audit_files]
    own = [audit(path, Level.FILES, AuditOptions(repo=Path.cwd())) for path in paths]
    # Damage to a run's files voids an audit that was made before it.
    voided = {seal_on_disk(path) for path, files in zip(paths, own, strict=True) if not files.seal_sha256} - {None}
    for file, report in zip(audit_files, given, strict=True):
        if report.seal_sha256 not in voided and not any(_same_run(report, files) for files in own):
            raise Refused(
                f"--audit {file} is about none of these runs as they now are; renew it with `rshd audit RUN --json`"
            )
    return [_examine(*one, given) for one in zip(paths, _names(paths), own, strict=True)]
