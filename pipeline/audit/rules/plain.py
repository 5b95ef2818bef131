"""The method's rules a second time, in plain scalars. Nothing here is shared with the trainer."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from rshd.metrics.scalar_loss import Rows, token_weights


def aux_gradients(teacher: Rows, student: Rows, clip: float) -> list[float]:
    """The derivative of L_aux by each of the student's log-probs, with the weights held constant."""
    weights = token_weights(teacher, student, clip)
    return [-weight / len(weights) for weight in weights]


def _spread(rewards: Sequence[float], lost_freedom: int) -> float:
    if min(rewards, default=0) == max(rewards, default=0):
        return 0.0
    mean = math.fsum(rewards) / len(rewards)
    return math.sqrt(math.fsum((reward - mean) * (reward - mean) for reward in rewards) / (len(rewards) - lost_freedom))


def rewards(marks: Sequence[str], values: Sequence[float | None]) -> list[float | None]:
    """Of one group. A response that broke the grader gets the lowest, and at most 0."""
    lowest = min([0.0, *(value for value in values if value is not None)])
    return [lowest if mark in ("error", "timeout") else value for mark, value in zip(marks, values, strict=True)]


def advantages(groups: Sequence[Sequence[float | None]], scaling: str | None) -> list[float]:
    """Of a whole step, in order. A response without a reward takes no part in any mean, and gets 0."""
    found, batch = [], _spread([reward for group in groups for reward in group if reward is not None], 1)
    for group in groups:
        given = [reward for reward in group if reward is not None]
        if scaling is None:
            scale = _spread(given, 0) + 1e-6
        else:
            scale = 1.0 if scaling == "none" else (batch if scaling == "batch" else _spread(given, 1)) + 1e-4
        mean = math.fsum(given) / len(given) if any(reward != given[0] for reward in given) else None
        found += [0.0 if mean is None or reward is None else (reward - mean) / scale for reward in group]
    return found


def divisor(loss_type: str, own_tokens: int, counted_tokens: int, responses: int, max_tokens: int) -> int:
    return counted_tokens if loss_type == "dapo" else responses * (own_tokens if loss_type == "grpo" else max_tokens)


def grpo_gradients(
    gain: float, logprobs: Sequence[float], reference: Sequence[float] | None, beta: float, divided_by: int
) -> list[float]:
    """The derivative of L_GRPO by each log-prob of one response."""
    if reference is None:
        return [-gain / divided_by] * len(logprobs)
    return [(beta * (now - then) - gain) / divided_by for now, then in zip(logprobs, reference, strict=True)]


def linear_loss(gradients: Iterable[float], logprobs: Iterable[float]) -> float:
    """With its weights held constant, each loss is linear in the log-probs."""
    return math.fsum(gradient * logprob for gradient, logprob in zip(gradients, logprobs, strict=True))


def beats(replay_passes: int, replays: int, group_passes: int, group_size: int) -> bool:
    return Fraction(replay_passes, replays) > Fraction(group_passes, group_size)


def outcome(verdict: str, group: Sequence[str], replays: Sequence[str], overflowed: bool, tested: bool) -> str:
    """From the screen's verdict and the marks of the group's rollouts and of the note's replays."""
    if verdict != "clean":
        return verdict
    if any(mark not in ("pass", "fail") for mark in group):
        return "barred"
    if overflowed:
        return "overflow"
    if tested and not beats(replays.count("pass"), len(replays), group.count("pass"), len(group)):
        return "no_gain"
    return "admitted"


def pick(seed: int, step: int, round_: int, position: int, index: int, replays: int) -> int:
    name = f"rshd/{seed}/{step}/admit/{round_}/{position}/{index}/0"
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % replays
