"""Do replays with a note pass more often than they would with a useless one?

Notes come from failures, so a group's own pass rate understates the chance of passing. Leaving the failed
rollout out, `group_passes / (n - 1)` does not. Only first-round replays count: the second round is selected
on the first one's failing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rshd.metrics.intervals import margin
from rshd.schemas.base import Metrics


@dataclass(frozen=True)
class Trial:
    """One replayed first-round note."""

    problem: int
    group_passes: int
    replay_passes: int


def chance_metrics(trials: Iterable[Trial], group_size: int, replays: int) -> Metrics:
    """The excess pass rate of replays, with a 95% interval whose errors are clustered by problem."""
    residuals: dict[int, list[float]] = defaultdict(list)
    for trial in trials:
        residuals[trial.problem].append(trial.replay_passes / replays - trial.group_passes / (group_size - 1))
    clusters, notes = len(residuals), sum(map(len, residuals.values()))
    if clusters < 2:
        return {"chance_problems": clusters, "chance_beaten": 0}
    excess = math.fsum(map(math.fsum, residuals.values())) / notes
    errors = [math.fsum(values) - excess * len(values) for values in residuals.values()]
    squares = math.fsum(error * error for error in errors)
    # Where passes are rare, their spread is underestimated, and with none it would be 0. So the variance
    # is that of the data with one more rollout passed, in a problem with an average number of notes.
    unseen = notes / clusters / (group_size - 1)
    reach = margin(math.sqrt(squares * clusters / (clusters - 1) + unseen * unseen) / notes, clusters - 1)
    return {
        "chance_problems": clusters,
        "chance_excess": excess,
        "chance_low": max(excess - reach, -1.0),
        "chance_high": min(excess + reach, 1.0),
        "chance_beaten": int(excess - reach > 0),
    }
