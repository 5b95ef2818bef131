"""What one update is computed from, and what scoring it yields."""

from dataclasses import dataclass

from rshd.stages.policy.interface import Pair


@dataclass(frozen=True)
class Rewarded:
    pair: Pair
    advantage: float


@dataclass(frozen=True)
class Distilled:
    """One picked replay's token ids, after the prompt with the note and after the plain one."""

    teacher: Pair
    student: Pair


@dataclass(frozen=True)
class Batch:
    """The denominators are the whole step's, so the gradients of a batch's parts add up to its own."""

    rewarded: tuple[Rewarded, ...]
    responses: int
    """All of the step's rollouts, those with zero advantage included."""
    distilled: tuple[Distilled, ...]
    tokens: int
    """All tokens of all picked replays, those with zero weight included."""
    clip: float
    distill_weight: float


@dataclass(frozen=True)
class Scores:
    """In the order of the batch."""

    mean_logprobs: list[float]
    teacher: list[list[float]]
    student: list[list[float]]
    loss_grpo: float
    loss_aux: float
    teacher_gradients: int
