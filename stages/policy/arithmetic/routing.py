"""A mixture of experts: which experts a token takes, their weights, and the sum of their results.

Shapes: N tokens, E experts, K experts that a token takes, M model width.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.elementary import LOG2E, exp2, in_order, inverse, sigmoid, total
from rshd.stages.policy.arithmetic.route import fused


class RoutingSpec(NamedTuple):
    top_k: int
    normalized: bool
    """Weights are shares of the chosen experts' scores. If not, a softmax's are shares of all scores."""
    logistic: bool = False
    """Each score is its logit's sigmoid."""
    scale: float = 1.0


def _scores(logits_NE: Tensor, spec: RoutingSpec) -> Tensor:
    if spec.logistic:
        return sigmoid(logits_NE, narrow=False)
    return exp2((logits_NE - logits_NE.amax(1, keepdim=True)) * LOG2E, narrow=False)


def choose_experts(logits_NE: Tensor, bias_E: Tensor | None, spec: RoutingSpec) -> Tensor:
    """The best first. `topk` leaves ties open, and a stable sort gives them to the lowest number."""
    ranks_NE = logits_NE if bias_E is None else _scores(logits_NE, spec) + bias_E
    # A GPU's sort tells the two zeros apart.
    return (ranks_NE + 0.0).sort(dim=1, descending=True, stable=True).indices[:, : spec.top_k].contiguous()


def _share(scores_NE: Tensor, chosen_NK: Tensor, spec: RoutingSpec) -> Tensor:
    if spec.normalized:
        return inverse(total(scores_NE.gather(1, chosen_NK)) + (1e-6 if spec.logistic else 0.0))
    return torch.ones_like(scores_NE[:, :1]) if spec.logistic else inverse(total(scores_NE))


@fused
def expert_weights(logits_NE: Tensor, chosen_NK: Tensor, spec: RoutingSpec) -> Tensor:
    scores_NE = _scores(logits_NE, spec)
    return scores_NE.gather(1, chosen_NK) * _share(scores_NE, chosen_NK, spec) * spec.scale


@fused
def expert_weights_backward(logits_NE: Tensor, chosen_NK: Tensor, dy_NK: Tensor, spec: RoutingSpec) -> Tensor:
    scores_NE = _scores(logits_NE, spec)
    share = _share(scores_NE, chosen_NK, spec)
    expected, zeros_NE = total(scores_NE.gather(1, chosen_NK) * share * dy_NK), torch.zeros_like(scores_NE)
    gradient_NE = zeros_NE.scatter(1, chosen_NK, dy_NK - expected if spec.normalized else dy_NK)
    if not (spec.normalized or spec.logistic):
        gradient_NE = gradient_NE - expected
    return gradient_NE * share * spec.scale * (scores_NE * (1 - scores_NE) if spec.logistic else scores_NE)


@fused
def collect(rows: Tensor, places_NK: Tensor, weights_NK: Tensor | None, count: int) -> Tensor:
    """The sum of each token's rows, from its best expert's on."""
    terms = [rows.index_select(0, places_NK[:, rank]) for rank in range(count)]
    return in_order(terms if weights_NK is None else [one * weights_NK[:, k, None] for k, one in enumerate(terms)])


@fused
def collect_backward(rows: Tensor, dy_NM: Tensor, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """`tokens` and `weights` hold each row's. The gradients are of the rows and of those weights."""
    dy = dy_NM.index_select(0, tokens)
    return dy * weights[:, None], total(dy * rows)[:, 0]
