"""The one runner behind both drivers: it writes a run's missing slots, in order, and seals it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rshd.metrics.remarks import remarks
from rshd.metrics.stages import Context, measure
from rshd.metrics.totals import run_metrics, spreads
from rshd.plan.changes import PlannedCode, refuse_changed_code
from rshd.plan.copies import functions_at_hand, moved
from rshd.receipts.machine import without_model
from rshd.receipts.run import Run
from rshd.receipts.store import Store, writing
from rshd.schemas.base import Metrics
from rshd.schemas.records import Record
from rshd.schemas.slots import Slot, Stage, counted, run_slots
from rshd.schemas.step import Step
from rshd.stages.admit import admit
from rshd.stages.evaluate import evaluate
from rshd.stages.meter import metering
from rshd.stages.note import write_notes
from rshd.stages.replay import replay
from rshd.stages.rollout import roll_out
from rshd.stages.screen import screen
from rshd.stages.tasks.interface import Task
from rshd.train.failures import explained, refuse_unusable_grades
from rshd.train.policy_spec import PolicySpec
from rshd.train.task import judging, planned_graders, stored_prompter
from rshd.train.weight_history import WeightHistory

_log = logging.getLogger(__name__)

if TYPE_CHECKING:
    from rshd.train.distributed.leader import Team

Observer = Callable[[Slot, Metrics], None]


@dataclass(frozen=True)
class RunOptions:
    """How the work is done. None of this changes a bit."""

    observers: Sequence[Observer] = ()
    token_budget: int | None = None
    keep_checkpoints: bool = False
    """At every step, for a driver that starts a new process for each stage."""
    team: "Team | None" = None
    device: str | None = None
    graders: Sequence[str] = ()
    """Copies of the user's functions, if they no longer lie where the plan says."""
    model: Path | None = None
    """Likewise the base model."""


def compute(slot: Slot, step: Step, task: Task, history: WeightHistory, run: Run) -> Sequence[Record]:
    config, keyed = run.config, counted(slot, run.config)
    frozen = partial(history.after, slot.seed, slot.step - 1)
    match slot.stage:
        case Stage.PROBE:
            from rshd.train.probe import probe

            return [probe(task, config)]
        case Stage.ROLLOUT:
            return roll_out(keyed, task, frozen(), frozen().digest(), config)
        case Stage.NOTE:
            return write_notes(keyed, step, task, frozen(), config)
        case Stage.SCREEN:
            return screen(slot, step, task, config)
        case Stage.REPLAY:
            return replay(keyed, step, task, frozen(), config)
        case Stage.ADMIT:
            return admit(keyed, step, config.method.arm)
        case Stage.UPDATE:
            return [history.learn(slot, step)]
        case Stage.EVALUATE:
            return evaluate(keyed, task, history.after(slot.seed, slot.step), config)


def _write(store: Store, slots: Sequence[Slot], task: Task, history: WeightHistory, options: RunOptions) -> None:
    run, config = store.run, store.run.config
    context = Context(config, task.problems, lambda seed: run.step(seed, 0).evaluations)
    place, step = None, Step()
    for slot in slots:
        if place != (slot.seed, slot.step):
            refuse_changed_code(run, functions_at_hand(run, options.graders))
            place, step = (slot.seed, slot.step), run.step(slot.seed, slot.step)
        started = time.perf_counter()
        with metering(str(slot)):
            records = step.records[slot.stage, slot.round] = compute(slot, step, task, history, run)
        seconds = time.perf_counter() - started
        refuse_unusable_grades(slot, records, config)
        metrics = measure(slot, step, context)
        modelled = slot.stage not in (Stage.SCREEN, Stage.ADMIT)
        numeric = history.environment() if modelled else without_model(config)
        kept = slot.stage is Stage.UPDATE and (options.keep_checkpoints or config.keeps_checkpoint(slot.step))
        store.write(
            slot, records, metrics, numeric, seconds, history.after(slot.seed, slot.step).save if kept else None
        )
        for observer in options.observers:
            observer(slot, metrics)


def _moved_model(run: Run) -> Path | None:
    """Only a folder can have moved. A model from the hub has a revision."""
    model = run.plan.model
    return moved(run.config.model.name or "", run) if model and not model.revision else None


def advance(run: Run, options: RunOptions, wanted: Callable[[Slot], bool] = lambda slot: True) -> None:
    """Write the wanted slots that are missing. For each seed, they must be the start of its chain."""
    with explained(run), writing(run) as store:
        slots = [slot for slot in run_slots(run.config) if wanted(slot) and not run.has(slot)]
        if not slots:
            return
        copies = functions_at_hand(run, options.graders)
        refuse_changed_code(run, copies)
        problems = {name: run.problems(name) for name in run.plan.data}
        chosen = {"token_budget": options.token_budget, "device": options.device}
        config = run.config.model_copy(update={name: value for name, value in chosen.items() if value})
        graders, prompter = planned_graders(run.plan), stored_prompter(run)
        spec = PolicySpec(config, run.plan.model, prompter.stop_ids, options.model or _moved_model(run))
        with judging(config, graders, copies) as judge:
            if team := options.team:
                judge = team.judge(judge, config, graders, copies, PlannedCode.of(run))
            history = WeightHistory(run, spec, team.build, team.size) if team else WeightHistory(run, spec)
            _write(store, slots, Task(prompter, judge, problems), history, options)


def seal(run: Run, graders: Sequence[str] = ()) -> None:
    with explained(run), writing(run) as store:
        refuse_changed_code(run, functions_at_hand(run, graders))
        seeds = run_metrics(run)
        store.seal(seeds, spreads(seeds), remarks(run.plan, seeds))


def complete(run: Run, options: RunOptions) -> Run:
    """See a new or an interrupted run through to its seal."""
    _log.info(f"Run: {run.path}")
    advance(run, options)
    seal(run, options.graders)
    return run
