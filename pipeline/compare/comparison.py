"""Differences between arms, paired by seed."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from statistics import fmean
from typing import Any

from rshd.audit.files.integrity import refuse_damaged
from rshd.compare.pairing import pair_up, tuned_settings
from rshd.metrics.held_out import PREFIX
from rshd.metrics.intervals import mean_interval
from rshd.receipts.run import Run
from rshd.schemas.config import Arm
from rshd.schemas.errors import Refused

_TRAINING = "pass_rate"
# Token totals further apart than this ratio are called unequal.
_EQUAL_TOKENS = 1.1


class Finding(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    NO_EVIDENCE = "no evidence"
    NO_VERDICT = "no verdict"
    """There is no interval: one seed, or no spread between seeds in a metric of unknown resolution."""


@dataclass(frozen=True)
class ArmResult:
    """`steps` and each entry of `values` hold one item for each of `seeds`."""

    arm: Arm
    runs: tuple[str, ...]
    seals: tuple[str, ...]
    """The SHA-256 of each run's seal."""
    seeds: tuple[int, ...]
    steps: tuple[int, ...]
    tokens: int
    """Generated in training, over all seeds: rollouts, notes and replays."""
    values: dict[str, tuple[float, ...]]


@dataclass(frozen=True)
class Contrast:
    """`arm` minus `baseline`: the mean over seeds, with its 95% interval."""

    arm: Arm
    baseline: Arm
    metric: str
    difference: float
    low: float | None
    high: float | None
    verdict: Finding


@dataclass(frozen=True)
class Comparison:
    arms: tuple[ArmResult, ...]
    contrasts: tuple[Contrast, ...]
    """Each pair once for each metric, in the order of `Arm`, so RSHD comes first."""
    remarks: tuple[str, ...]
    tuned: dict[str, dict[Arm, Any]]
    """Each arm's value of the settings that were allowed to differ, and do."""

    @property
    def metrics(self) -> dict[str, float]:
        """Flat names for criteria, in both orders of each pair. No interval means no `.low` or `.high`."""
        flat: dict[str, float] = {"seeds": len(self.arms[0].seeds)}
        for one in self.arms:
            flat[f"{one.arm}.tokens"] = one.tokens
            flat |= {f"{one.arm}.{metric}.mean": fmean(values) for metric, values in one.values.items()}
            for other in self.arms:
                if other is not one and other.tokens:
                    flat[f"{one.arm}-{other.arm}.token_ratio"] = one.tokens / other.tokens
        for found in self.contrasts:
            forth = f"{found.arm}-{found.baseline}.{found.metric}"
            back = f"{found.baseline}-{found.arm}.{found.metric}"
            flat |= {f"{forth}.difference": found.difference, f"{back}.difference": 0.0 - found.difference}
            if found.low is not None and found.high is not None:
                flat |= {f"{forth}.low": found.low, f"{forth}.high": found.high}
                flat |= {f"{back}.low": -found.high, f"{back}.high": -found.low}
        return flat


def _value(run: Run, seed: int, metric: str) -> float:
    metrics = run.seal.seeds.get(str(seed), {})
    if metric not in metrics:
        near = difflib.get_close_matches(metric, metrics, n=1)
        hint = f"did you mean '{near[0]}'?" if near else "`rshd show --all` lists them"
        raise Refused(f"seed {seed} of {run.path} has no metric '{metric}'; {hint}")
    return metrics[metric]


def _resolution(run: Run, seed: int, metric: str) -> float:
    """What one response or one count changes the metric by; 0 where that is unknown."""
    if isinstance(_value(run, seed, metric), int):
        return 1.0
    if metric == _TRAINING:
        return 1 / _value(run, seed, "rollouts")
    if metric == "eval_pass_rate":
        metric = f"{PREFIX}{next(iter(run.config.data.eval))}.pass_rate"
    part, _, figure = metric.rpartition(".")
    if not metric.startswith(PREFIX) or ".reward" in metric:
        return 0.0
    samples = 1 if figure == "pass_at_k" else run.config.evaluation.samples
    return 1 / (_value(run, seed, f"{part}.problems") * samples)


def _result(arm: Arm, seeds: Mapping[int, Run], metrics: Sequence[str]) -> ArmResult:
    runs = list(dict.fromkeys(seeds.values()))
    return ArmResult(
        arm=arm,
        runs=tuple(str(run.path) for run in runs),
        seals=tuple(run.seal_sha256 for run in runs),
        seeds=tuple(seeds),
        steps=tuple(run.config.steps for run in seeds.values()),
        tokens=sum(int(_value(run, seed, "tokens_training")) for seed, run in seeds.items()),
        values={name: tuple(_value(run, seed, name) for seed, run in seeds.items()) for name in metrics},
    )


def contrast(one: ArmResult, other: ArmResult, metric: str, resolution: float) -> Contrast:
    differences = [a - b for a, b in zip(one.values[metric], other.values[metric], strict=True)]
    interval = mean_interval(differences, resolution)
    if interval is None:
        return Contrast(one.arm, other.arm, metric, fmean(differences), None, None, Finding.NO_VERDICT)
    low, high = interval
    verdict = Finding.HIGHER if low > 0 else Finding.LOWER if high < 0 else Finding.NO_EVIDENCE
    return Contrast(one.arm, other.arm, metric, fmean(differences), low, high, verdict)


def _remarks(runs: Sequence[Run], arms: Sequence[ArmResult], contrasts: Sequence[Contrast]) -> Iterator[str]:
    if len(arms[0].seeds) == 1:
        yield "One seed cannot show how much runs vary, so it gives no verdict. Use several seeds."
    if contrasts[0].metric in (_TRAINING, "reward_mean"):
        yield (
            f"{contrasts[0].metric} is the mean over all training rollouts, not a result of the final weights; "
            "for that, run with a held-out set in data.eval."
        )
    for other in arms[1:]:
        fewer, more = sorted((arms[0], other), key=lambda one: one.tokens)
        if more.tokens > _EQUAL_TOKENS * fewer.tokens > 0:
            yield f"The arm {more.arm} generated {more.tokens / fewer.tokens:.2f} times the tokens of {fewer.arm}."
    if len(contrasts) > 1:
        yield f"Each of the {len(contrasts)} intervals is 95% on its own, not adjusted for their number."
    config = runs[0].config
    if config.task == "diagnostic" or any(one.path == "builtin:control" for one in config.sources.values()):
        yield "The task is a constructed one, and no evidence about reasoning."


def compare(runs: Sequence[Run], metric: str | None = None, may_differ: Sequence[str] = ()) -> Comparison:
    """By default on each held-out set's final pass rate, and with no such set on the training pass rate.

    Where there is no pass rate, on the mean reward.
    """
    for run in runs:
        if not run.sealed:
            raise Refused(f"{run.path} is unfinished and cannot be compared; finish it with `rshd resume`")
    paired = pair_up(runs, may_differ)
    for run in runs:
        refuse_damaged(run.path)
    prefixes = [f"{PREFIX}{name}." for name in sorted(runs[0].config.data.eval)] or [""]
    rated = [prefix for prefix in prefixes if all(f"{prefix}pass_rate" in run.seal.summary for run in runs)]
    metrics = [metric] if metric else [one + ("pass_rate" if one in rated else "reward_mean") for one in prefixes]
    arms = tuple(_result(arm, seeds, metrics) for arm, seeds in paired.items())
    resolutions = {
        name: max(_resolution(run, seed, name) for run in runs for seed in run.config.seeds) for name in metrics
    }
    contrasts = tuple(
        contrast(one, other, name, resolutions[name]) for name in metrics for one, other in combinations(arms, 2)
    )
    return Comparison(arms, contrasts, tuple(_remarks(runs, arms, contrasts)), tuned_settings(runs))
