"""The main figures of each step, for live logs and learning curves."""

from collections.abc import Mapping

from rshd.metrics import held_out
from rshd.metrics.rewards import item_means
from rshd.metrics.totals import fold
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.config import Config
from rshd.schemas.slots import step_slots

_TRAINING = (
    "reward_mean", "pass_rate", "entropy", "all_fail_share", "cut_off_share", "mean_length", "loss_grpo", "loss_aux",
    "kl", "learning_rate", "gradient_norm", "parameter_delta_l2", "tokens_training",
)  # fmt: skip
_NOTES = ("written", "admitted", "no_gain", "leaked", "malformed")
_HELD_OUT = ("reward_mean", "pass_rate", "pass_at_k", "mean_length", "cut_off_share")


def step_metrics(run: Run, seed: int, step: int) -> Metrics | None:
    """None until the step's last slot is written."""
    slots = step_slots(run.config, seed, step)
    return fold(run.receipt(slot).predicate.metrics for slot in slots) if run.has(slots[-1]) else None


def finished_steps(run: Run, seed: int) -> list[Metrics]:
    """By step, from step 0."""
    found: list[Metrics] = []
    while len(found) <= run.config.steps and (metrics := step_metrics(run, seed, len(found))) is not None:
        found.append(metrics)
    return found


def held_out_figure(metrics: Mapping[str, float], name: str, figure: str) -> float | None:
    return metrics.get(f"{held_out.PREFIX}{name}.{figure}")


def step_figures(metrics: Metrics, step: int, config: Config) -> Metrics:
    """By the names that live logs give them."""
    names = {f"eval/{name}/{one}": f"{held_out.PREFIX}{name}.{one}" for name in config.data.eval for one in _HELD_OUT}
    if step:
        names |= {f"train/{name}": name for name in _TRAINING}
        names |= {f"rewards/{name.removeprefix('reward.').removesuffix('.mean')}": name for name in item_means(metrics)}
    if step and config.method.round_numbers:
        names |= {f"notes/{name}": f"notes_{name}" for name in _NOTES}
    return {shown: metrics[name] for shown, name in names.items() if name in metrics}
