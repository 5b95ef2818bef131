"""A sealed run's main figures, for `dvc metrics` and `dvc plots`. The seal has them all, unrounded."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from rshd.metrics.steps import finished_steps
from rshd.receipts.run import Run

METRICS = (
    "pass_rate",
    "notes_admitted",
    "notes_rejected",
    "notes_leaked",
    "positive_lift_tokens",
    "parameter_delta_l2",
)
CURVES = ("pass_rate", "notes_admitted", "loss_aux", "gradient_norm")


def _rounded(value: float) -> float:
    """To six digits, which keep a table of them readable."""
    return value if isinstance(value, int) else float(f"{value:.6g}")


def _main(metrics: Mapping[str, float], run: Run) -> dict[str, float]:
    sets = sorted(run.config.data.eval)
    held_out = ["eval_pass_rate"] if len(sets) == 1 else [f"eval.{name}.pass_rate" for name in sets]
    # Rewards that are neither pass nor fail have only a mean.
    means = {"pass_rate": "reward_mean"} | {
        rate: f"eval.{name}.reward_mean" for rate, name in zip(held_out, sets, strict=True)
    }
    names = (name if name in metrics else means[name] for name in (*held_out, *METRICS))
    return {name: _rounded(metrics[name]) for name in names if name in metrics}


def write_metrics(run: Run, folder: Path) -> None:
    """A file for each seed, since DVC shows a file as a row."""
    rows: dict[str, Mapping[str, float]] = {f"seed-{seed}": one for seed, one in run.seal.seeds.items()}
    rows["mean"] = {name: spread.mean for name, spread in run.seal.summary.items()}
    folder.mkdir(exist_ok=True)
    for name, metrics in rows.items():
        (folder / f"{name}.json").write_text(json.dumps(_main(metrics, run), indent=2) + "\n")


def write_curves(run: Run, path: Path) -> None:
    """Means over the seeds."""
    steps = zip(*(finished_steps(run, seed)[1:] for seed in run.config.seeds), strict=True)
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["step", *CURVES])
        for step, seeds in enumerate(steps, start=1):
            columns = ([one[name] for one in seeds if name in one] for name in CURVES)
            writer.writerow([step, *(_rounded(fmean(values)) if values else "" for values in columns)])
