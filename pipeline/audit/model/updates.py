"""Level 4: the gradient, from each token's weight in the loss as the auditor derives it.

T is a response's tokens.
"""

from itertools import islice

import torch

from rshd.audit.model.samples import student_pairs
from rshd.audit.rules import method, plain
from rshd.schemas.config import Config
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair, Policy


def plain_backward(policy: Policy, step: Step, config: Config) -> None:
    """Leave the gradient in the policy's. Lift and reference are as recorded, which check 3.4 confirms."""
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
    for part in policy.score(pairs):
        weights_T = [logprobs_T.new_tensor(weights[number]) for number, logprobs_T in part.items()]
        torch.autograd.backward(list(part.values()), weights_T)
