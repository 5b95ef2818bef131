"""The Python API. Bad input raises `Refused`; a failed audit or gate is a result, not an exception."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rshd.audit import levels
from rshd.audit.options import AuditOptions
from rshd.cli import terminal
from rshd.cli.progress import Progress
from rshd.gate import judge
from rshd.gate.outcome import GateResult
from rshd.plan import planning
from rshd.plan.pilot import pilot_of
from rshd.plan.settings import load_config
from rshd.read.notes import NoteEntry, read_notes
from rshd.read.pilot import Findings, findings
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Level
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.slots import Stage
from rshd.train import runner

__all__ = [
    "AuditOptions", "AuditReport", "Findings", "GateResult", "NoteEntry", "Refused", "Run",
    "audit", "gate", "notes", "open_run", "pilot", "records", "run",
]  # fmt: skip

Location = str | Path


def run(
    params: Location | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Location | None = None,
) -> Run:
    """Train and seal, as `rshd run` does. `settings` has the dotted keys of `--set`."""
    return _train(_config(params, preset, settings), out)


def pilot(
    params: Location | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Location | None = None,
) -> Findings:
    """As `rshd pilot`."""
    return findings(_train(pilot_of(_config(params, preset, settings)), out))


def _config(params: Location | None, preset: str | None, settings: Mapping[str, Any] | None) -> Config:
    overrides = [
        f"{key}={value if isinstance(value, str | Path) else json.dumps(value)}"
        for key, value in (settings or {}).items()
    ]
    return load_config(Path(params) if params else None, preset, overrides)


def _train(config: Config, out: Location | None) -> Run:
    terminal.show_log()
    planned = planning.start(config, Path(out) if out else None)
    return runner.complete(planned, runner.RunOptions([Progress(planned)]))


def open_run(path: Location) -> Run:
    return Run(path)


def notes(run: Run, outcome: str | None = None) -> Iterator[NoteEntry]:
    return read_notes(run, outcome)


def records(run: Run, stage: str) -> Iterator[dict[str, Any]]:
    """One stage's records as rows for a data frame, with seed, step and round, and with samples and grades flat."""
    if stage not in list(Stage):
        raise Refused(f"there is no stage '{stage}'; choose one of {', '.join(Stage)}")
    for slot in run.slots():
        for record in run.records(slot) if slot.stage == stage else ():
            row = record.model_dump(mode="json")
            nested = (row.pop("sample", None) or {}) | row.pop("grade", {})
            yield {"seed": slot.seed, "step": slot.step, "round": slot.round} | nested | row


def audit(run: Run | Location, level: str = "rules", options: AuditOptions | None = None) -> AuditReport:
    if level not in list(Level):
        raise Refused(f"there is no level '{level}'; choose one of {', '.join(Level)}")
    return levels.audit(_path(run), Level(level), options or AuditOptions())


def gate(run: Run | Location, criteria: Location | None = None, report: AuditReport | None = None) -> GateResult:
    return judge.gate(_path(run), judge.read_criteria(Path(criteria) if criteria else None), [report] if report else [])


def _path(run: Run | Location) -> Path:
    return run.path if isinstance(run, Run) else Path(run)
