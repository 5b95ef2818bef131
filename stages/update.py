"""Stage 6: one optimiser step on GRPO over the rollouts, plus distillation of the picked replays."""

import math
from typing import TYPE_CHECKING

from rshd.schemas.config import MethodConfig
from rshd.schemas.records import Replay, Rollout, Scored, Target, Update
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.train.batch import Batch, Distilled, Rewarded

if TYPE_CHECKING:
    from rshd.stages.policy.train.trainer import Trainer

STD_EPSILON = 1e-6


def advantages(step: Step) -> list[tuple[Rollout, float]]:
    """For mixed groups only: in any other every advantage, and so the gradient, is exactly zero."""
    found = []
    for group in step.groups().values():
        if 0 < group.passes < group.size:
            mean = group.passes / group.size
            std = math.sqrt(mean * (1 - mean))
            found += [(rollout, (rollout.grade.passed - mean) / (std + STD_EPSILON)) for rollout in group.rollouts]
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
    distilled = tuple(
        Distilled(Pair(one.sample.prompt_ids, one.sample.ids), Pair(plain[one.position], one.sample.ids))
        for _, one in picks(step, method)
    )
    return Batch(
        rewarded=tuple(Rewarded(Pair(one.sample.prompt_ids, one.sample.ids), gain) for one, gain in advantages(step)),
        responses=len(step.rollouts),
        distilled=distilled,
        tokens=sum(len(item.student.response) for item in distilled),
        clip=method.lift_clip,
        distill_weight=method.distill_weight,
    )


def update(step: Step, trainer: "Trainer", method: MethodConfig, rebuilt: bool = False) -> Update:
    scores = trainer.backward(batch_of(step, method))
    weights_before = trainer.digest()
    movement = trainer.step()
    return Update(
        scored=tuple(
            Scored(position=rollout.position, index=rollout.index, advantage=advantage, mean_logprob=mean)
            for (rollout, advantage), mean in zip(advantages(step), scores.mean_logprobs, strict=True)
        ),
        targets=tuple(
            Target(
                position=replay.position,
                index=replay.index,
                round=round_,
                replay=replay.replay,
                teacher=tuple(teacher),
                student=tuple(student),
            )
            for (round_, replay), teacher, student in zip(
                picks(step, method), scores.teacher, scores.student, strict=True
            )
        ),
        loss_grpo=scores.loss_grpo,
        loss_aux=scores.loss_aux,
        loss=scores.loss_grpo + method.distill_weight * scores.loss_aux,
        gradient_norm=movement.gradient_norm,
        teacher_gradients=scores.teacher_gradients,
        step_l2=movement.step_l2,
        delta_l2=trainer.distance_from_start(),
        weights_before=weights_before,
        weights_after=trainer.digest(),
        rebuilt=rebuilt,
    )
