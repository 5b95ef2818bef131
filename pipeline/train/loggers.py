"""Each step's main figures for DVCLive, TensorBoard or W&B. They are a view, not evidence."""

import importlib.util
import logging
import shutil
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from rshd.metrics.steps import finished_steps, step_figures, step_metrics
from rshd.receipts.run import Run
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.base import Metrics
from rshd.schemas.errors import Refused
from rshd.schemas.slots import Slot

_log = logging.getLogger(__name__)

# Takes a step's number and its figures.
Writer = Callable[[int, Metrics], None]


class Logger(StrEnum):
    DVCLIVE = "dvclive"
    TENSORBOARD = "tensorboard"
    WANDB = "wandb"


def refuse_missing(loggers: Sequence[Logger]) -> None:
    for name in loggers:
        if importlib.util.find_spec(name) is None:
            raise Refused(f"--log {name} needs that package; install it, or rshd with the extra [{name}]")


def _dvclive(run: Run, seed: int, folder: Path) -> Writer:
    from dvclive.live import Live

    class FilesOnly(Live):
        """DVCLive has no setting that keeps it from opening the repository or from posting to DVC Studio."""

        def _init_dvc(self) -> None:
            pass

        def _init_studio(self) -> None:
            pass

        def _init_resume(self) -> None:
            # DVCLIVE_RESUME would keep the rows that are about to be logged again.
            self._init_cleanup()  # type: ignore[no-untyped-call]

    live = FilesOnly(str(folder), save_dvc_exp=False, dvcyaml=None)

    def write(step: int, figures: Metrics) -> None:
        live.step = step
        for name, value in figures.items():
            live.log_metric(name, value)
        live.make_summary()  # type: ignore[no-untyped-call]

    return write


def _tensorboard(run: Run, seed: int, folder: Path) -> Writer:
    from torch.utils.tensorboard import SummaryWriter

    shutil.rmtree(folder / Logger.TENSORBOARD, ignore_errors=True)
    events = SummaryWriter(folder / Logger.TENSORBOARD)

    def write(step: int, figures: Metrics) -> None:
        for name, value in figures.items():
            events.add_scalar(name, value, step)
        events.flush()

    return write


def _wandb(run: Run, seed: int, folder: Path) -> Writer:
    import wandb

    name, config = f"{run.plan.id}-seed-{seed}", run.config.model_dump(mode="json")
    # Figures and settings only: no code, console output or description of the machine is sent.
    private = wandb.Settings(
        console="off", disable_git=True, save_code=False, x_disable_meta=True, x_disable_stats=True
    )
    try:
        board: Any = wandb.init(
            dir=folder, id=name, name=name, group=run.plan.id, config=config, settings=private,
            resume="allow", reinit="create_new",
        )  # fmt: skip
    except wandb.Error as error:
        raise Refused(f"--log wandb: {error}. Use `wandb login` or WANDB_MODE=offline, then `rshd resume`") from None

    def write(step: int, figures: Metrics) -> None:
        # A resumed board has the earlier steps already.
        if step >= board.step:
            board.log(figures, step=step, commit=True)
        if step == run.config.steps:
            board.finish()

    return write


_WRITERS = {Logger.DVCLIVE: _dvclive, Logger.TENSORBOARD: _tensorboard, Logger.WANDB: _wandb}


class LiveMetrics:
    """Under `FOLDER/RUN_ID/seed-N/`. Logs are rebuilt from the receipts, so a resumed run has each step once."""

    def __init__(self, run: Run, folder: Path, loggers: Sequence[Logger]) -> None:
        self._run, self._folder, self._loggers = run, folder.resolve() / run.plan.id, dict.fromkeys(loggers)
        self._writers: dict[int, list[Writer]] = {}
        refuse_inside_run(self._folder / "seed")
        self._folder.mkdir(parents=True, exist_ok=True)
        _log.info(f"Live metrics: {self._folder}")
        for seed in run.config.seeds:
            for step, metrics in enumerate(finished_steps(run, seed)):
                self._write(seed, step, metrics)

    def __call__(self, slot: Slot, metrics: Metrics) -> None:
        if (whole := step_metrics(self._run, slot.seed, slot.step)) is not None:
            self._write(slot.seed, slot.step, whole)

    def _write(self, seed: int, step: int, metrics: Metrics) -> None:
        if seed not in self._writers:
            (folder := self._folder / f"seed-{seed}").mkdir(exist_ok=True)
            self._writers[seed] = [_WRITERS[name](self._run, seed, folder) for name in self._loggers]
        for write in self._writers[seed]:
            write(step, step_figures(metrics, step, self._run.config))
