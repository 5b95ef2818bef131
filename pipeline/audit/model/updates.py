"""Level 4: the gradient, from each token's weight in the loss as the auditor derives it.

T is a response's tokens.
"""

from itertools import islice

import torch

from rshd.audit.model.samples import student_pairs
from rshd.audit.rules import method, plain
from rshd.schemas.config import MethodConfig
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair, Policy


def plain_backward(policy: Policy, step: Step, config: MethodConfig) -> None:
    """Leave the gradient in the policy's. The lift is the recorded one, which check 3.4 confirms."""
    pairs, weights = [], []
    for rollout, gain in method.rewarded(step, config):
        pairs.append(Pair(rollout.sample.prompt_ids, rollout.sample.ids))
        weights.append(plain.grpo_gradients(gain, len(rollout.sample.ids), len(step.rollouts)))
    teacher, student = [one.teacher for one in step.update.targets], [one.student for one in step.update.targets]
    flat = iter(plain.aux_gradients(teacher, student, config.lift_clip))
    pairs += student_pairs(step, config)
    weights += [[config.distill_weight * weight for weight in islice(flat, len(row))] for row in student]
    policy.gradient.clear()
    for part in policy.score(pairs):
        weights_T = [logprobs_T.new_tensor(weights[number]) for number, logprobs_T in part.items()]
        torch.autograd.backward(list(part.values()), weights_T)
