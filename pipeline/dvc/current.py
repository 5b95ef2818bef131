"""Which run the DVC chain belongs to, and the check stage, which decides whether it still does."""

import logging
import secrets
import shlex
from pathlib import Path

from rshd.dvc import places, tracked
from rshd.gate.judge import read_criteria
from rshd.plan import planning, settings
from rshd.plan.changes import stale
from rshd.receipts import codec, history
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.criteria import Requirements
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.statements import Plan

_log = logging.getLogger(__name__)


def _planned() -> Plan:
    if not places.PLAN.is_file():
        raise Refused(f"there is no {places.PLAN}; `dvc repro` runs the stages in order")
    return codec.decode_plan(places.PLAN.read_bytes(), str(places.PLAN)).predicate


def run_folder() -> Path:
    folder = planning.runs_folder() / _planned().id
    if not folder.is_dir():
        raise Refused(f"{folder} is not here; `dvc repro` starts a new run")
    return folder


def _committed_since(run: Run) -> bool:
    """Whether the source that differed from the run's commit is now that of HEAD."""
    if not run.plan.source.differences:
        return False
    source = run.plan.source
    try:
        # Of a file that was not tracked then, the run has no copy. One that lies outside the repository is still not.
        root = history.root(planning.workspace())
        uncopied = {name: root / source.tracked[name] for name in source.uncopied}
        files = run.source_files() | {name: path.read_bytes() for name, path in uncopied.items()}
        head = history.head(planning.workspace())
        return not history.differences(planning.workspace(), head, files, source.tracked)
    except (history.NoHistory, KeyError, OSError):
        return False


def _changes(run: Run, config: Config, required: Requirements) -> list[str]:
    found = stale(run, config)
    # Otherwise the gate's advice, to commit and run again, would bring back the same dirty run for ever.
    if not found and required.clean and run.sealed and _committed_since(run):
        return ["the commit, which now holds the source"]
    return found


def _lasting_key(config: Config, required: Requirements) -> str | None:
    """The current plan's key, unless a new run is needed."""
    try:
        plan, folder = _planned(), run_folder()
    except Refused:
        _log.info("There is no run of this pipeline in runs/, so a new one starts.")
        return None
    try:
        run = Run(folder)
        changes = _changes(run, config, required) if run.plan == plan else []
    except Damaged:
        # A new run would hide the damage. The audit stage reports it.
        return plan.key
    if changes:
        more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
        _log.info(f"Changed since run {plan.id}: {', '.join(changes[:3])}{more}. A new run starts.")
        if not run.sealed:
            _log.info(f"The old one is unfinished: `rshd resume {shlex.quote(str(folder))}` finishes it.")
        return None
    _log.info(f"Run {plan.id} {'is current' if run.sealed else 'goes on'}. `dvc repro --force` starts a new one.")
    return plan.key


def check() -> None:
    """Bad settings are refused here, while the tie to an interrupted run is still intact."""
    for verdict in places.VERDICTS:
        verdict.unlink(missing_ok=True)
    config = settings.load_config(places.PARAMS)
    tracked.check_out(config)
    key = _lasting_key(config, read_criteria(places.ACCEPTANCE).require)
    places.OUT.mkdir(exist_ok=True)
    # A key derived from the inputs would let DVC's run cache bring back a run that may be gone.
    places.KEY.write_text(key or secrets.token_hex(16))
