"""Level 4: the gradient, from each token's weight in the loss as the auditor derives it."""

from collections.abc import Mapping
from itertools import islice

from rshd.audit.model.samples import NO_KEY, Examined, student_pairs
from rshd.audit.rules import method, plain
from rshd.schemas.config import Config
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair, Policy


def plain_backward(policy: Policy, step: Step, config: Config, keys: Mapping[Pair, int]) -> Examined:
    """Leave the gradient in the policy's. Lift and reference are as recorded, which check 3.4 confirms.

    Returns what the same passes show of each sequence, under its key if it is given one.
    """
    pairs, weights = [], []
    for (rollout, gain, divisor), scored in zip(method.rewarded(step, config), step.update.scored, strict=True):
        sample = rollout.sample
        pairs.append(Pair(sample.prompt_ids, sample.ids))
        weights.append(plain.grpo_gradients(gain, sample.logprobs, scored.reference, config.method.beta, divisor))
    teacher, student = [one.teacher for one in step.update.targets], [one.student for one in step.update.targets]
    flat = iter(plain.aux_gradients(teacher, student, config.method.lift_clip))
    pairs += student_pairs(step, config.method)
    weights += [[config.method.distill_weight * weight for weight in islice(flat, len(row))] for row in student]
    policy.gradient.clear()
    own = [keys.get(pair, NO_KEY) for pair in pairs]
    return dict(zip(zip(pairs, own, strict=True), policy.examine(pairs, own, weights), strict=True))
