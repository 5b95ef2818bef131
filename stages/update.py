"""Stage 6: one optimiser step on GRPO over the rollouts, plus distillation of the picked replays."""

import math
from statistics import fmean
from typing import TYPE_CHECKING

from rshd.schemas.config import MethodConfig
from rshd.schemas.records import Replay, Rollout, Scored, Target, Update
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.train.batch import Batch, Distilled, Rewarded, loss_of

if TYPE_CHECKING:
    from rshd.stages.policy.train.trainer import Trainer

STD_EPSILON = 1e-6


def advantages(step: Step) -> list[tuple[Rollout, float]]:
    """For mixed groups only: in any other every advantage, and so the gradient, is exactly zero."""
    found = []
    for group in step.groups().values():
        if 0 < group.passes < group.size:
            mean = group.passes / group.size
            gaps = [rollout.grade.passed - mean for rollout in group.rollouts]
            std = math.sqrt(math.fsum(gap * gap for gap in gaps) / group.size)
            found += [(rollout, gap / (std + STD_EPSILON)) for rollout, gap in zip(group.rollouts, gaps, strict=True)]
    return found


def picks(step: Step, method: MethodConfig) -> list[tuple[int, Replay]]:
    """Each admitted note's picked replay, with its round."""
    found = []
    for round_ in method.round_numbers:
        replays = step.replays(round_)
        found += [(round_, replays[one.place][one.picked]) for one in step.decisions(round_) if one.picked is not None]
    return found


def batch_of(step: Step, method: MethodConfig) -> Batch:
    """Sampled ids are scored as they are; re-tokenising their text could give other ids."""
    plain = {rollout.position: rollout.sample.prompt_ids for rollout in step.rollouts}
    return Batch(
        rewarded=tuple(Rewarded(Pair(one.sample.prompt_ids, one.sample.ids), gain) for one, gain in advantages(step)),
        responses=len(step.rollouts),
        # The teacher is the policy that sampled the replay, so it has already scored it.
        distilled=tuple(
            Distilled(Pair(plain[one.position], one.sample.ids), one.sample.logprobs) for _, one in picks(step, method)
        ),
        clip=method.lift_clip,
        distill_weight=method.distill_weight,
    )


def update(step: Step, trainer: "Trainer", method: MethodConfig) -> Update:
    batch = batch_of(step, method)
    scores = [score for _, score in sorted(trainer.backward(batch).items())]
    rewarded, distilled = scores[: len(batch.rewarded)], scores[len(batch.rewarded) :]
    weights_before = trainer.digest()
    movement = trainer.step()
    loss_grpo, loss_aux = loss_of(rewarded), loss_of(distilled)
    return Update(
        scored=tuple(
            Scored(position=rollout.position, index=rollout.index, advantage=gain, mean_logprob=fmean(score.logprobs))
            for (rollout, gain), score in zip(advantages(step), rewarded, strict=True)
        ),
        targets=tuple(
            Target(
                position=replay.position,
                index=replay.index,
                round=round_,
                replay=replay.replay,
                teacher=item.teacher,
                student=score.logprobs,
            )
            for (round_, replay), item, score in zip(picks(step, method), batch.distilled, distilled, strict=True)
        ),
        loss_grpo=loss_grpo,
        loss_aux=loss_aux,
        loss=loss_grpo + method.distill_weight * loss_aux,
        gradient_norm=movement.gradient_norm,
        teacher_gradients=sum(score.teacher_gradient is not None for score in distilled),
        step_l2=movement.step_l2,
        delta_l2=trainer.distance_from_start(),
        weights_before=weights_before,
        weights_after=trainer.digest(),
    )
