"""What one update is computed from, and what scoring it yields."""

import math
from dataclasses import dataclass

from rshd.stages.policy.interface import Pair


@dataclass(frozen=True)
class Rewarded:
    pair: Pair
    advantage: float
    divisor: int
    """Of each of its tokens' terms. The loss types differ in nothing else."""
    reference: tuple[float, ...] | None = None
    """For the KL term: its log-probs under the weights that training began with."""


@dataclass(frozen=True)
class Distilled:
    """One picked replay's token ids after the plain prompt, and their log-probs as sampled after the note."""

    student: Pair
    teacher: tuple[float, ...]


@dataclass(frozen=True)
class Batch:
    rewarded: tuple[Rewarded, ...]
    distilled: tuple[Distilled, ...]
    clip: float
    distill_weight: float
    beta: float = 0.0


@dataclass(frozen=True)
class Score:
    """One sequence's part in the loss."""

    logprobs: tuple[float, ...]
    terms: tuple[float, ...]
    """Each token's, in L_GRPO or in L_aux."""
    teacher_gradient: tuple[float, ...] | None = None
    """What reached the teacher's scores, if anything did."""


# By a sequence's number: the rewarded ones first, then the distilled.
Scores = dict[int, Score]


@dataclass(frozen=True)
class Movement:
    gradient_norm: float
    step_l2: float


# A pilot's.
NO_MOVEMENT = Movement(0.0, 0.0)


def loss_of(scores: list[Score]) -> float:
    """The correctly rounded sum, which no order changes."""
    return math.fsum(term for score in scores for term in score.terms) + 0.0
