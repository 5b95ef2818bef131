"""Are admitted notes better than the other notes on their problem, and than no note?

The replays that admit a note flatter it. So each replay is left out in turn, with one of the group's other
rollouts, and the note is admitted or not on the rest. If notes make no difference, that decision says nothing about
the two that were left out, nor about other notes' replays, and both differences below have a mean of exactly zero.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from rshd.metrics.chance import Trial
from rshd.metrics.intervals import clustered_mean
from rshd.schemas.base import Metrics

# By problem, each difference in passes with its weight.
_Differences = Mapping[int, Sequence[tuple[float, float]]]


def _left_out(passes: int, replays: int, group_passes: int, group_size: int) -> Iterator[tuple[int, int, float]]:
    """Whether the left-out replay and rollout passed, and the share of such pairs, where the rest admit the note."""
    # The failure that the note was written for is never left out: it is no fair draw.
    rollouts = group_size - 1
    replayed = {1: passes, 0: replays - passes}
    plain = {1: group_passes, 0: rollouts - group_passes}
    for replay, rollout in product(replayed, plain):
        pairs = replayed[replay] * plain[rollout]
        if pairs and (passes - replay) * rollouts > (group_passes - rollout) * (replays - 1):
            yield replay, rollout, pairs / (replays * rollouts)


def _figures(name: str, differences: _Differences, resolution: float) -> Metrics:
    if len(differences) < 2:
        return {}
    sums = [math.fsum(value * weight for value, weight in one) for one in differences.values()]
    weights = [math.fsum(weight for _, weight in one) for one in differences.values()]
    return dict(zip((name, f"{name}_low", f"{name}_high"), clustered_mean(sums, weights, resolution), strict=True))


def selection_metrics(trials: Iterable[Trial], group_size: int, replays: int) -> Metrics:
    """Both gains in pass rate, with 95% intervals whose errors are clustered by problem. One replay tests nothing."""
    over_none: dict[int, list[tuple[float, float]]] = defaultdict(list)
    over_others: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for trial in trials:
        total, others = sum(trial.replay_passes), (len(trial.replay_passes) - 1) * replays
        for passes in trial.replay_passes:
            for replay, rollout, weight in _left_out(passes, replays, trial.group_passes, group_size):
                over_none[trial.problem].append((replay - rollout, weight))
                if others:
                    over_others[trial.problem].append((replay - (total - passes) / others, weight))
    found = _figures("selection_over_none", over_none, 1 / replays)
    found |= _figures("selection_over_others", over_others, 1 / replays)
    beaten = all(found.get(f"selection_over_{name}_low", 0) > 0 for name in ("none", "others"))
    return found | {"selection_problems": len(over_none), "selection_beaten": int(beaten)}
