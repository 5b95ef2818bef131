"""From logits to tokens, log-probabilities and their gradient, through integer masses.

Shapes: N positions, V vocabulary.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.elementary import LN2, LOG2E, exp2, integer_sum, inverse, log, tanh
from rshd.stages.policy.arithmetic.noise import splitmix, uniform
from rshd.stages.policy.arithmetic.route import fused

# The mass of the likeliest token. Float64 holds the sum of a vocabulary of up to 2**20 such masses.
_UNIT = 2.0**32


class LogitSpec(NamedTuple):
    """What is done to the head's output, in this order."""

    softcap: float | None
    divisor: float
    """The temperature, times any divisor of the model's own."""
    narrow: bool


class Softmax(NamedTuple):
    logits_NV: Tensor
    spec: LogitSpec
    top_N: Tensor
    masses_NV: Tensor
    total_N: Tensor
    depth_N: Tensor
    """The sum of each mass times the bits by which its token falls short of the likeliest."""


def _exponents(logits: Tensor, spec: LogitSpec) -> Tensor:
    capped = tanh(logits * (1 / spec.softcap)) * spec.softcap if spec.softcap else logits
    return capped * (LOG2E / spec.divisor)


@fused
def _masses(logits_NV: Tensor, spec: LogitSpec) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    exponents_NV = _exponents(logits_NV, spec)
    top_N = exponents_NV.amax(1)
    below_NV = exponents_NV - top_N[:, None]
    masses_NV = (exp2(below_NV, spec.narrow) * _UNIT).round()
    return top_N, masses_NV, masses_NV.sum(1, dtype=torch.float64), -integer_sum(masses_NV * below_NV)[:, 0]


def softmax(logits_NV: Tensor, spec: LogitSpec) -> Softmax:
    return Softmax(logits_NV, spec, *_masses(logits_NV, spec))


def choose(found: Softmax, keys_N: Tensor, positions_N: Tensor) -> Tensor:
    """The token at which the running sum of masses first exceeds a keyed share of their total."""
    drawn_N = (uniform(splitmix(keys_N, positions_N)) * found.total_N).floor()
    sums_NV = found.masses_NV.cumsum(1, dtype=torch.float64)
    # Logits that are not finite give no token. The clamp keeps the index valid until their log-prob is refused.
    return torch.searchsorted(sums_NV, drawn_N[:, None], right=True)[:, 0].clamp_max(sums_NV.shape[1] - 1)


def logprobs(found: Softmax, tokens_N: Tensor) -> Tensor:
    """As float32, in every precision. Adding 0 gives a zero one sign."""
    exponents_N = _exponents(found.logits_NV.gather(1, tokens_N[:, None])[:, 0], found.spec) - found.top_N
    return (exponents_N.double() * LN2 - log(found.total_N * (1 / _UNIT))).float() + 0.0


def entropies(found: Softmax) -> Tensor:
    """In nats, as float32."""
    return (found.depth_N / found.total_N * LN2 + log(found.total_N * (1 / _UNIT))).float() + 0.0


@fused
def _gradient(logits_NV: Tensor, spec: LogitSpec, masses_NV: Tensor, total_N: Tensor, tokens_N: Tensor) -> Tensor:
    chosen_NV = (torch.arange(logits_NV.shape[1], device=tokens_N.device) == tokens_N[:, None]).to(logits_NV.dtype)
    gradient_NV = (chosen_NV - masses_NV * inverse(total_N.to(logits_NV.dtype))[:, None]) * (1 / spec.divisor)
    if spec.softcap:
        squashed_NV = tanh(logits_NV * (1 / spec.softcap))
        gradient_NV = gradient_NV * (1 - squashed_NV * squashed_NV)
    return gradient_NV


def logprob_gradient(found: Softmax, tokens_N: Tensor) -> Tensor:
    """Of each token's log-probability, by the logits of its own position."""
    return _gradient(found.logits_NV, found.spec, found.masses_NV, found.total_N, tokens_N)
