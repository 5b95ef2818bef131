"""A line on stderr for each finished step, or each slow stage, with the time left."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rshd.cli import terminal
from rshd.metrics.totals import fold
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.slots import Slot, Stage, run_slots
from rshd.train import runner
from rshd.train.distributed.launch import lead

if TYPE_CHECKING:
    from rshd.train.distributed.leader import Team

# A stage that took longer than this gets a line of its own, so that a slow step does not look stuck.
_QUIET_SECONDS = 5.0


class Progress:
    def __init__(self, run: Run) -> None:
        self._steps = run.config.steps
        self._left = sum(slot.stage is Stage.UPDATE and not run.has(slot) for slot in run_slots(run.config))
        self._done = 0
        self._step: list[Metrics] = []
        self._started = self._last = time.monotonic()

    def __call__(self, slot: Slot, metrics: Metrics) -> None:
        now = time.monotonic()
        took, self._last = now - self._last, now
        where = f"seed {slot.seed} step {slot.step}/{self._steps}"
        if slot.stage is Stage.EVALUATE:
            rates = {name.split(".")[1]: value for name, value in metrics.items() if _is_set_rate(name)}
            terminal.tell(f"{where}: held-out pass rate " + ", ".join(f"{k} {v:.2f}" for k, v in rates.items()))
            return
        self._step.append(metrics)
        if slot.stage is Stage.UPDATE:
            self._done, self._left = self._done + 1, self._left - 1
            step, self._step = fold(self._step), []
            left = timedelta(seconds=round((now - self._started) / self._done * self._left))
            passing = f"pass rate {step['pass_rate']:.2f}, " if "pass_rate" in step else ""
            notes = (
                f"{step['notes_admitted']} of {step['notes_written']} notes admitted, " if step["notes_written"] else ""
            )
            terminal.tell(f"{where}: {passing}{notes}{left} left")
        elif took > _QUIET_SECONDS:
            terminal.tell(f"{where}: {slot.stage}{f' round {slot.round}' if slot.round else ''} took {took:.0f} s")


def _is_set_rate(name: str) -> bool:
    return name.count(".") == 2 and name.endswith(".pass_rate")


def train_aloud(
    open_run: Callable[[], Run], token_budget: int | None = None, live: Path | None = None, device: str | None = None
) -> Run | None:
    """Train and seal, with progress on stderr. Under torchrun only the first process opens the run and returns it."""

    def work(team: "Team | None") -> Run:
        run = open_run()
        observers: list[runner.Observer] = [Progress(run)]
        if live:
            from rshd.train.loggers import LiveMetrics

            observers.append(LiveMetrics(run, live))
        return runner.complete(run, runner.RunOptions(observers, token_budget, team=team, device=device))

    return lead(work)
