"""From rewards to advantages: how much better a rollout did than its group."""

import math
from collections.abc import Sequence

from rshd.schemas.config import MethodConfig
from rshd.schemas.records import Rollout
from rshd.schemas.step import Group, Step

STD_EPSILON = 1e-6
TRL_STD_EPSILON = 1e-4


def _rewards(group: Group) -> list[tuple[Rollout, float]]:
    """A rollout for which every item returned None has none. One that broke the grader is never favoured."""
    given = [rollout.grade.value for rollout in group.rollouts if rollout.grade.value is not None]
    rewards = ((one, min([0.0, *given]) if one.grade.broken else one.grade.value) for one in group.rollouts)
    return [(rollout, reward) for rollout, reward in rewards if reward is not None]


def _gaps(rewards: Sequence[float]) -> list[float]:
    """From their mean. Equal rewards give exact zeros, though their mean may round."""
    mean = math.fsum(rewards) / len(rewards) if len(set(rewards)) > 1 else None
    return [0.0 if mean is None else reward - mean for reward in rewards]


def _std(rewards: Sequence[float], correction: int) -> float:
    return math.sqrt(math.fsum(gap * gap for gap in _gaps(rewards)) / max(len(rewards) - correction, 1))


def advantages(step: Step, method: MethodConfig) -> dict[tuple[int, int], float]:
    """By place, for the rollouts that have a reward."""
    groups = [_rewards(group) for group in step.groups().values()]
    of_batch = _std([reward for group in groups for _, reward in group], 1) + TRL_STD_EPSILON
    found: dict[tuple[int, int], float] = {}
    for group in groups:
        rewards = [reward for _, reward in group]
        scale = {
            None: _std(rewards, 0) + STD_EPSILON,
            "group": _std(rewards, 1) + TRL_STD_EPSILON,
            "batch": of_batch,
            "none": 1.0,
        }[method.scale_rewards]
        found |= {rollout.place: gap / scale for (rollout, _), gap in zip(group, _gaps(rewards), strict=True)}
    return found
