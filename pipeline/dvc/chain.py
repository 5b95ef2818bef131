"""The DVC stages that write a run: plan, the six of each step, finish and seal."""

import logging
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from rshd.dvc import copies, figures, places
from rshd.dvc.current import run_folder
from rshd.plan import planning, settings
from rshd.plan.changes import changed_settings
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.slots import STEP_STAGES, Slot, Stage, run_slots, seed_slots
from rshd.train import runner

_log = logging.getLogger(__name__)


def owner(slot: Slot) -> tuple[int, int]:
    """The step, and the place in the stage table, of the DVC stage that writes a slot.

    Slots without a DVC stage of their own go to a neighbour that loads the model anyway.
    """
    if slot.step == 0:
        return 1, STEP_STAGES.index(Stage.ROLLOUT)
    late = slot.round > 1 or slot.stage is Stage.EVALUATE
    return slot.step, STEP_STAGES.index(Stage.UPDATE if late else slot.stage)


def plan() -> None:
    if not places.KEY.is_file():
        raise Refused(f"there is no {places.KEY}; `dvc repro` runs the stages in order")
    copies.adopt(places.SEALED, planning.runs_folder())
    run = planning.start(settings.load_config(places.PARAMS), key=places.KEY.read_text())
    _log.info(f"Run: {run.path}")
    shutil.copyfile(run.path / layout.PLAN, places.PLAN)


def _refuse_changed(run: Run, config: Config) -> None:
    if changed := changed_settings(run, config):
        raise Refused(
            f"{changed[0]} changed in {places.PARAMS} after run {run.plan.id} was planned. Put it back and "
            "`dvc repro` finishes that run; leave it and `dvc repro` starts a new one."
        )


def _complete(run: Run, slots: set[Slot], options: runner.RunOptions) -> None:
    if not run.sealed and not all(map(run.has, slots)):
        _refuse_changed(run, settings.load_config(places.PARAMS))
        runner.advance(run, options, slots.__contains__)


def _copy_receipts(run: Run, slots: Iterable[Slot], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for slot in slots:
        (folder / f"{slot.path.replace('/', '_')}.json").write_bytes(run.read(layout.receipt(slot)))


def step_stage(stage: Stage, step: int) -> None:
    run, place = Run(run_folder()), (step, STEP_STAGES.index(stage))
    due = {slot for slot in run_slots(run.config) if owner(slot) <= place}
    # One stage sees too little of a step to tell its pass rate or the time left.
    _complete(run, due, runner.RunOptions([lambda slot, _: _log.info(f"Wrote {slot}")], keep_checkpoints=True))
    own, folder = [slot for slot in due if owner(slot) == place], places.receipts(stage, step)
    _copy_receipts(run, own, folder)
    if not own:
        # It names the run, so that DVC sees a change and goes on to the next stage.
        (folder / "skipped").write_text(f"Run {run.plan.id} has no {stage} in step {step}.\n")


def finish(progress: Callable[[Run], runner.Observer]) -> None:
    run = Run(run_folder())
    _complete(run, set(run_slots(run.config)), runner.RunOptions([progress(run)]))
    _copy_receipts(run, (seed_slots(run.config, seed)[-1] for seed in run.config.seeds), places.FINISH)


def seal() -> Run:
    run = Run(run_folder())
    if not run.sealed:
        _refuse_changed(run, settings.load_config(places.PARAMS))
        runner.seal(run)
    copies.copy_run(run.path, places.SEALED)
    figures.write_metrics(run, places.METRICS)
    figures.write_curves(run, places.CURVES)
    return run
