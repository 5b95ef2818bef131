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


def advantages(rewards: Sequence[bool]) -> list[float]:
    mean = math.fsum(rewards) / len(rewards)
    deviation = math.sqrt(math.fsum((reward - mean) * (reward - mean) for reward in rewards) / len(rewards))
    return [(reward - mean) / (deviation + 1e-6) for reward in rewards]


def grpo_gradients(gain: float, tokens: int, responses: int) -> list[float]:
    """The derivative of L_GRPO by each log-prob of one response."""
    return [-gain / (tokens * responses)] * tokens


def linear_loss(gradients: Iterable[float], logprobs: Iterable[float]) -> float:
    """With its weights held constant, each loss is linear in the log-probs."""
    return math.fsum(gradient * logprob for gradient, logprob in zip(gradients, logprobs, strict=True))


def beats(replay_passes: int, replays: int, group_passes: int, group_size: int) -> bool:
    return Fraction(replay_passes, replays) > Fraction(group_passes, group_size)


def outcome(verdict: str, group: Sequence[str], replays: Sequence[str], overflowed: bool, tested: bool) -> str:
    """From the screen's verdict and the marks of the group's rollouts and of the note's replays."""
    if verdict != "clean":
        return verdict
    if "error" in group or "timeout" in group:
        return "barred"
    if overflowed:
        return "overflow"
    if tested and not beats(replays.count("pass"), len(replays), group.count("pass"), len(group)):
        return "no_gain"
    return "admitted"


def pick(seed: int, step: int, round_: int, position: int, index: int, replays: int) -> int:
    name = f"rshd/{seed}/{step}/admit/{round_}/{position}/{index}/0"
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % replays
