"""The objective: L = L_GRPO + lambda * L_aux. Each function gives one sequence's share of its term.

T is a response's tokens.
"""

import torch
from torch import Tensor

from rshd.stages.policy.interface import Policy
from rshd.stages.policy.train.batch import Batch, Scores


def grpo_term(logprobs_T: Tensor, advantage: float, responses: int) -> Tensor:
    """With one update per step the clipped ratio is always 1, and this has the same gradient."""
    return -advantage * logprobs_T.mean() / responses


def distillation_term(teacher_T: Tensor, student_T: Tensor, clip: float, tokens: int) -> Tensor:
    weights_T = (teacher_T - student_T).clamp(min=0.0, max=clip).detach()
    return -(weights_T * student_T).sum() / tokens


def backward(policy: Policy, batch: Batch) -> Scores:
    """Add the batch's gradient to the policy's parameters, one micro-batch at a time."""
    with torch.no_grad():
        parts = policy.score([item.teacher for item in batch.distilled]) if batch.distilled else ()
        teacher = {number: logprobs_T.double() for part in parts for number, logprobs_T in part.items()}
    pairs = [item.pair for item in batch.rewarded] + [item.student for item in batch.distilled]
    split = len(batch.rewarded)
    scored: dict[int, Tensor] = {}
    terms: dict[int, Tensor] = {}
    for part in policy.score(pairs) if pairs else ():
        losses = []
        for number, found_T in part.items():
            logprobs_T = found_T.double()
            if number < split:
                term = grpo_term(logprobs_T, batch.rewarded[number].advantage, batch.responses)
                losses.append(term)
            else:
                term = distillation_term(teacher[number - split], logprobs_T, batch.clip, batch.tokens)
                losses.append(batch.distill_weight * term)
            scored[number], terms[number] = logprobs_T.detach(), term.detach()
        torch.stack(losses).sum().backward()
    return Scores(
        mean_logprobs=[float(scored[number].mean()) for number in range(split)],
        teacher=[teacher[number].tolist() for number in range(len(teacher))],
        student=[scored[number].tolist() for number in range(split, len(pairs))],
        loss_grpo=sum((float(terms[number]) for number in range(split)), 0.0),
        loss_aux=sum((float(terms[number]) for number in range(split, len(pairs))), 0.0),
        teacher_gradients=sum(logprobs_T.requires_grad for logprobs_T in teacher.values()),
    )
