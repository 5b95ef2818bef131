"""A line on stderr for each finished step, or each slow stage, with the time left."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rshd.cli import terminal
from rshd.metrics.rewards import item_means
from rshd.metrics.steps import step_figures
from rshd.metrics.totals import fold
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.slots import Slot, Stage, run_slots
from rshd.train import runner
from rshd.train.distributed.launch import lead
from rshd.train.loggers import LiveMetrics, Logger, refuse_missing

if TYPE_CHECKING:
    from rshd.train.distributed.leader import Team

# A stage that took longer than this gets a line of its own, so that a slow step does not look stuck.
_QUIET_SECONDS = 5.0
_SCORES = ("/reward_mean", "/pass_rate")


class Progress:
    def __init__(self, run: Run) -> None:
        self._config = run.config
        self._left = sum(slot.stage is Stage.UPDATE and not run.has(slot) for slot in run_slots(run.config))
        self._done = 0
        self._step: list[Metrics] = []
        self._started = self._last = time.monotonic()

    def __call__(self, slot: Slot, metrics: Metrics) -> None:
        now = time.monotonic()
        took, self._last = now - self._last, now
        where = f"seed {slot.seed} step {slot.step}/{self._config.steps}"
        if slot.stage is Stage.EVALUATE:
            figures = step_figures(metrics, 0, self._config).items()
            shown = [f"{name[5:].replace('/', ' ')} {value:.3g}" for name, value in figures if name.endswith(_SCORES)]
            terminal.tell(f"{where}: held out: {', '.join(shown)}")
            return
        self._step.append(metrics)
        if slot.stage is Stage.UPDATE:
            self._done, self._left = self._done + 1, self._left - 1
            step, self._step = fold(self._step), []
            left = timedelta(seconds=round((now - self._started) / self._done * self._left))
            names = ["reward_mean", *item_means(step), "pass_rate", "entropy"]
            shown = [f"{name} {step[name]:.3g}" for name in names if name in step]
            notes = [f"{step['notes_admitted']} of {step['notes_written']} notes admitted"] * bool(
                step["notes_written"]
            )
            terminal.tell(f"{where}: {', '.join([*shown, *notes, f'{left} left'])}")
        elif took > _QUIET_SECONDS:
            terminal.tell(f"{where}: {slot.stage}{f' round {slot.round}' if slot.round else ''} took {took:.0f} s")


@dataclass(frozen=True)
class Logging:
    folder: Path | None = None
    loggers: Sequence[Logger] = ()
    """With a folder and none of these, DVCLive."""


def train_aloud(open_run: Callable[[], Run], options: runner.RunOptions, logging: Logging) -> Run | None:
    """Train and seal, with progress on stderr. Under torchrun only the first process opens the run and returns it."""

    def work(team: "Team | None") -> Run:
        refuse_missing(logging.loggers)
        run = open_run()
        observers: list[runner.Observer] = [Progress(run)]
        if logging.folder or logging.loggers:
            observers.append(LiveMetrics(run, logging.folder or Path("live"), logging.loggers or [Logger.DVCLIVE]))
        return runner.complete(run, replace(options, observers=observers, team=team))

    return lead(work)
