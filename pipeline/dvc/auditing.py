"""The audit stage. The auditor's copies are the project's, as params.yaml names them, never the run's."""

from pathlib import Path

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.dvc import copies, places
from rshd.dvc.current import run_folder
from rshd.plan import planning, settings
from rshd.schemas.audit import AuditReport, Level
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged
from rshd.stages.tasks.data.sources import is_pattern


def _own_copies(config: Config) -> AuditOptions:
    sources = config.sources.values()
    paths = dict.fromkeys(Path(source.path).expanduser() for source in sources)
    return AuditOptions(
        repo=planning.workspace(),
        data=tuple(path for path in paths if path.exists() or is_pattern(str(path))),
        model=config.model.name,
        graders=tuple(config.user_functions),
        parent=Path(config.parent) if config.parent else None,
    )


def audit_stage(level: Level) -> AuditReport:
    """Raises `Damaged`, and leaves no report, if the run is honest but DVC's copy is not that run."""
    folder = run_folder()
    report = audit(folder, level, _own_copies(settings.load_config(places.PARAMS)))
    if report.verdict == "passed" and (name := copies.first_difference(folder, places.SEALED)):
        raise Damaged(
            f"{places.SEALED / name} is not as in {folder}; copy the run again with "
            "`dvc repro --force --single-item seal`"
        )
    places.AUDIT.write_text(report.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return report
