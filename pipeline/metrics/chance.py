"""Do replays with a note pass more often than they would with a useless one?

Notes come from failures, so a group's own pass rate understates the chance of passing. Leaving the failed
rollout out, `group_passes / (n - 1)` does not. Only first-round replays count: the second round is selected
on the first one's failing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rshd.metrics.intervals import clustered_mean
from rshd.schemas.base import Metrics


@dataclass(frozen=True)
class Trial:
    """One group's replayed first-round notes."""

    problem: int
    group_passes: int
    replay_passes: tuple[int, ...]
    """Of each note."""


def chance_metrics(trials: Iterable[Trial], group_size: int, replays: int) -> Metrics:
    """The excess pass rate of replays, with a 95% interval whose errors are clustered by problem."""
    residuals: dict[int, list[float]] = defaultdict(list)
    for trial in trials:
        for passes in trial.replay_passes:
            residuals[trial.problem].append(passes / replays - trial.group_passes / (group_size - 1))
    if len(residuals) < 2:
        return {"chance_problems": len(residuals), "chance_beaten": 0}
    sums, notes = list(map(math.fsum, residuals.values())), list(map(len, residuals.values()))
    excess, low, high = clustered_mean(sums, notes, 1 / (group_size - 1))
    return {
        "chance_problems": len(residuals),
        "chance_excess": excess,
        "chance_low": low,
        "chance_high": high,
        "chance_beaten": int(low > 0),
    }
