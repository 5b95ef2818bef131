"""The objective: L = L_GRPO + lambda * L_aux. Each function gives the terms of one sequence's tokens.

Every term is a weight times a log-prob, so its gradient is that weight to the bit. T is a response's tokens.
"""

import torch
from torch import Tensor

from rshd.stages.policy.interface import ALL, Policy, Share
from rshd.stages.policy.train.batch import Batch, Rewarded, Score, Scores


def grpo_terms(logprobs_T: Tensor, item: Rewarded, beta: float) -> Tensor:
    """With one update per step the clipped ratio is always 1, and this has the same gradient, the KL term's too."""
    weights_T = torch.full_like(logprobs_T, -item.advantage)
    if item.reference is not None:
        weights_T = weights_T + (logprobs_T.detach() - logprobs_T.new_tensor(item.reference)) * beta
    return logprobs_T * (weights_T / torch.full_like(weights_T, item.divisor))


def distillation_terms(teacher_T: Tensor, student_T: Tensor, clip: float, tokens: int) -> Tensor:
    """`tokens` counts those of all picked replays, those with zero weight included."""
    weights_T = (teacher_T - student_T).clamp(min=0.0, max=clip).detach()
    return student_T * (-weights_T / torch.full_like(weights_T, tokens))


def backward(policy: Policy, batch: Batch, share: Share = ALL) -> Scores:
    """Add the gradient of this share of the batch to the policy's, one pack at a time, if autograd is on."""
    pairs = [item.pair for item in batch.rewarded] + [item.student for item in batch.distilled]
    split, tokens = len(batch.rewarded), sum(len(item.teacher) for item in batch.distilled)
    scores = {}
    for part in policy.score(pairs, share):
        logprobs = {number: found_T.to("cpu", torch.float64) for number, found_T in part.items()}
        terms, factors, teachers = {}, [], {}
        for number, logprobs_T in logprobs.items():
            if number < split:
                terms[number] = grpo_terms(logprobs_T, batch.rewarded[number], batch.beta)
            else:
                # A leaf, so that the records show it if a gradient ever reaches the teacher.
                teachers[number] = logprobs_T.new_tensor(batch.distilled[number - split].teacher).requires_grad_()
                terms[number] = distillation_terms(teachers[number], logprobs_T, batch.clip, tokens)
            factors.append(torch.full_like(logprobs_T, 1.0 if number < split else batch.distill_weight))
        if torch.is_grad_enabled():
            torch.autograd.backward(list(terms.values()), factors)
        leaked = {number: tuple(one.grad.tolist()) for number, one in teachers.items() if one.grad is not None}
        for number, terms_T in terms.items():
            scores[number] = Score(tuple(logprobs[number].tolist()), tuple(terms_T.tolist()), leaked.get(number))
    return scores
