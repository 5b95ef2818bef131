"""What is known about each run: the report's own `files` audit, and the caller's deeper ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from rshd.audit import checks
from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.gate.evidence import read_audit
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Check, Level, Status
from rshd.schemas.errors import Damaged, Refused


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
    """None if the files are damaged, so that nothing in them is shown."""
    seal_sha256: str | None
    checks: tuple[Check, ...]
    levels: dict[Level, Standing]
    audits: tuple[AuditReport, ...]
    """The caller's."""

    @property
    def failure(self) -> Check | None:
        if Standing.FAILED not in self.levels.values():
            return None
        return next(check for check in self.checks if check.status is Status.FAILED)

    @property
    def depth(self) -> int:
        """How many levels have passed whole, counting from the first."""
        return [*(one is Standing.PASSED for one in self.levels.values()), False].index(False)

    @property
    def verified(self) -> list[str]:
        return [check.tie for check in self.checks if check.tie and check.status is Status.PASSED]


def _merged(reports: Sequence[AuditReport]) -> tuple[Check, ...]:
    """A failure in any audit stands. Otherwise the widest result counts."""
    order = (Status.NOT_CHECKED, Status.PASSED, Status.FAILED)
    found: dict[str, Check] = {}
    for check in (check for report in reports for check in report.checks):
        rivals = found.get(check.number, check), check
        found[check.number] = max(rivals, key=lambda one: (order.index(one.status), one.checked))
    return tuple(found.values())


def _standing(level: Level, found: Sequence[Check]) -> Standing:
    own = [check for check in found if check.level is level]
    if any(check.status is Status.FAILED for check in own):
        return Standing.FAILED
    due = {rule.number for rule in checks.checks_of(level) if rule.level is level and rule.required}
    passed = [check for check in own if check.status is Status.PASSED and check.number in due]
    if due == {check.number for check in passed if check.checked == check.total}:
        return Standing.PASSED
    return Standing.PARTIAL if any(check.checked for check in passed) else Standing.NOT_CHECKED


def _seal_on_disk(path: Path) -> str | None:
    try:
        return Run(path).seal_sha256
    except Damaged:
        return None


def _examine(path: Path, name: str, given: Sequence[AuditReport]) -> Examined:
    files = audit(path, Level.FILES, AuditOptions(repo=Path.cwd()))
    # Damage to the files voids an earlier audit, even though the seal's own bytes may be unchanged.
    audits = tuple(one for one in given if files.seal_sha256 and one.seal_sha256 == files.seal_sha256)
    found = _merged([files, *audits])
    levels = {level: _standing(level, found) for level in Level}
    broken = [check.number for check in files.open_checks if not check.tie]
    unfinished = broken == [checks.SEAL.number] and not Run(path).sealed
    if unfinished and len(files.open_checks) == 1:
        levels[Level.FILES] = Standing.UNFINISHED
    run = Run(path) if unfinished or not broken else None
    return Examined(name, run, files.seal_sha256, found, levels, audits)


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
    seals = set(map(_seal_on_disk, paths)) - {None} if given else set()
    for file, report in zip(audit_files, given, strict=True):
        if report.seal_sha256 not in seals:
            raise Refused(
                f"--audit {file} is about the seal {report.seal_sha256}, which none of these runs has; "
                "write it again with `rshd audit RUN --json`"
            )
    return [_examine(path, name, given) for path, name in zip(paths, _names(paths), strict=True)]
