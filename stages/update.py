"""Stage 6: one optimiser step on GRPO over the rollouts, plus distillation of the picked replays."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from rshd.schemas.config import Config, MethodConfig
from rshd.schemas.records import Finish, Replay, Rollout, Scored, Target, Update
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.advantages import advantages
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.train.batch import NO_MOVEMENT, Batch, Distilled, Rewarded, loss_of
from rshd.stages.policy.train.schedule import rate_share

if TYPE_CHECKING:
    from rshd.stages.policy.train.trainer import Trainer


def scored(step: Step, method: MethodConfig) -> list[tuple[Rollout, float]]:
    """The rollouts that have a gradient, with their advantages. Without a KL term, a zero advantage gives none."""
    gains = advantages(step, method)
    return [(one, gains.get(one.place, 0.0)) for one in _counted(step, method) if method.beta or gains.get(one.place)]


def _counted(step: Step, method: MethodConfig) -> list[Rollout]:
    return [one for one in step.rollouts if one.sample.finish is Finish.STOP or not method.mask_truncated]


def picks(step: Step, method: MethodConfig) -> list[tuple[int, Replay]]:
    """Each admitted note's picked replay, with its round."""
    found = []
    for round_ in method.round_numbers:
        replays = step.replays(round_)
        found += [(round_, replays[one.place][one.picked]) for one in step.decisions(round_) if one.picked is not None]
    return found


def batch_of(step: Step, config: Config, reference: Callable[[Sequence[Pair]], Sequence[tuple[float, ...]]]) -> Batch:
    """Sampled ids are scored as they are; re-tokenising their text could give other ids."""
    method, responses, chosen = config.method, len(step.rollouts), scored(step, config.method)
    shared = {
        "dapo": sum(len(one.sample.ids) for one in _counted(step, method)),
        "dr_grpo": responses * config.sampling.max_tokens,
    }.get(method.loss_type)
    pairs = [Pair(one.sample.prompt_ids, one.sample.ids) for one, _ in chosen]
    references = reference(pairs) if method.beta else [None] * len(pairs)
    plain = {rollout.position: rollout.sample.prompt_ids for rollout in step.rollouts}
    return Batch(
        rewarded=tuple(
            Rewarded(pair, gain, shared or responses * len(pair.response), scores)
            for pair, (_, gain), scores in zip(pairs, chosen, references, strict=True)
        ),
        # The teacher is the policy that sampled the replay, so it has already scored it.
        distilled=tuple(
            Distilled(Pair(plain[one.position], one.sample.ids), one.sample.logprobs) for _, one in picks(step, method)
        ),
        clip=method.lift_clip,
        distill_weight=method.distill_weight,
        beta=method.beta,
    )


def update(slot: Slot, step: Step, trainer: "Trainer", config: Config) -> Update:
    method, batch, share = config.method, batch_of(step, config, trainer.reference), rate_share(config, slot.step)
    scores = [score for _, score in sorted((trainer.backward if config.trains else trainer.forward)(batch).items())]
    rewarded, distilled = scores[: len(batch.rewarded)], scores[len(batch.rewarded) :]
    weights_before = trainer.digest()
    movement = trainer.step(share) if config.trains else NO_MOVEMENT
    loss_grpo, loss_aux = loss_of(rewarded), loss_of(distilled)
    return Update(
        scored=tuple(
            Scored(
                position=rollout.position,
                index=rollout.index,
                advantage=gain,
                mean_logprob=fmean(score.logprobs),
                reference=item.reference,
            )
            for (rollout, gain), item, score in zip(scored(step, method), batch.rewarded, rewarded, strict=True)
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
        learning_rate=config.optimizer.learning_rate * share,
        step_l2=movement.step_l2,
        delta_l2=trainer.distance_from_start(),
        weights_before=weights_before,
        weights_after=trainer.digest(),
    )
