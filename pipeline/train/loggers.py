"""Each step's main figures in DVCLive's files, as `FOLDER/RUN_ID/seed-N/`. They are a view, not evidence."""

import logging
from pathlib import Path

from dvclive.live import Live

from rshd.metrics.steps import finished_steps, held_out_figure, step_metrics
from rshd.receipts.run import Run
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.base import Metrics
from rshd.schemas.slots import Slot

_log = logging.getLogger(__name__)

_TRAINING = (
    "pass_rate",
    "all_fail_share",
    "cut_off_share",
    "mean_length",
    "loss_grpo",
    "loss_aux",
    "gradient_norm",
    "parameter_delta_l2",
    "tokens_training",
)
_NOTES = ("written", "admitted", "no_gain", "leaked", "malformed")
_HELD_OUT = ("pass_rate", "pass_at_k", "mean_length", "cut_off_share")


class _FilesOnly(Live):
    """DVCLive has no setting that keeps it from opening the repository or from posting to DVC Studio."""

    def _init_dvc(self) -> None:
        pass

    def _init_studio(self) -> None:
        pass

    def _init_resume(self) -> None:
        # DVCLIVE_RESUME would keep the rows that are about to be logged again.
        self._init_cleanup()  # type: ignore[no-untyped-call]


class LiveMetrics:
    """Logs are rebuilt from the receipts at the start, so a resumed run has each step once, wherever it stopped."""

    def __init__(self, run: Run, folder: Path) -> None:
        self._run, self._folder = run, folder.resolve() / run.plan.id
        self._logs: dict[int, Live] = {}
        refuse_inside_run(self._folder / "seed")
        self._folder.mkdir(parents=True, exist_ok=True)
        _log.info(f"Live metrics: {self._folder}")
        for seed in run.config.seeds:
            for step, metrics in enumerate(finished_steps(run, seed)):
                self._log(seed, step, metrics)

    def __call__(self, slot: Slot, metrics: Metrics) -> None:
        if (whole := step_metrics(self._run, slot.seed, slot.step)) is not None:
            self._log(slot.seed, slot.step, whole)

    def _log(self, seed: int, step: int, metrics: Metrics) -> None:
        if seed not in self._logs:
            self._logs[seed] = _FilesOnly(str(self._folder / f"seed-{seed}"), save_dvc_exp=False, dvcyaml=None)
        log, config = self._logs[seed], self._run.config
        figures = {
            f"eval/{name}/{figure}": held_out_figure(metrics, name, figure)
            for name in config.data.eval
            for figure in _HELD_OUT
        }
        if step:
            figures |= {f"train/{name}": metrics[name] for name in _TRAINING}
        if step and config.method.round_numbers:
            figures |= {f"notes/{name}": metrics[f"notes_{name}"] for name in _NOTES}
        log.step = step
        for name, value in figures.items():
            if value is not None:
                log.log_metric(name, value)
        log.make_summary()  # type: ignore[no-untyped-call]
