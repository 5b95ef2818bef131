"""SGD and AdamW, one rounded operation at a time. torch's own fuse operations, each device in its own way."""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction

import torch
from torch import Tensor

from rshd.schemas.config import OptimizerConfig
from rshd.stages.policy.arithmetic.elementary import sqrt
from rshd.stages.policy.arithmetic.route import fused
from rshd.stages.policy.train.weights import squares

_MOMENTS = ("mean", "variance")


def state_names(parameters: Iterable[str], config: OptimizerConfig) -> dict[str, str]:
    """Each tensor of the optimiser's state, with the parameter whose shape it has."""
    return {f"{moment}/{name}": name for moment in (_MOMENTS if config.name == "adamw" else ()) for name in parameters}


@fused
def _sgd(numbers: Tensor, weight: Tensor, gradient: Tensor) -> tuple[Tensor, ...]:
    clip, rate, decay = numbers.unbind()
    return (weight - (gradient * clip + weight * decay) * rate,)


@fused
def _adamw(numbers: Tensor, weight: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
    clip, rate, kept, beta1, fresh1, beta2, fresh2, correction, epsilon = numbers.unbind()
    gradient = gradient * clip
    mean, variance = mean * beta1 + gradient * fresh1, variance * beta2 + gradient * gradient * fresh2
    return weight * kept - mean * rate / (sqrt(variance) * correction + epsilon), mean, variance


def _numbers(config: OptimizerConfig, clip: float, step: int) -> list[float]:
    rate, (beta1, beta2) = config.learning_rate, config.betas
    if config.name == "sgd":
        return [clip, rate, config.weight_decay]
    # In fractions, since the last bit of a float's power is the C library's.
    first, second = (float(1 - Fraction(beta) ** step) for beta in config.betas)
    moments = beta1, 1 - beta1, beta2, 1 - beta2
    return [clip, rate / first, 1 - rate * config.weight_decay, *moments, 1 / math.sqrt(second), config.epsilon]


@torch.no_grad()
def apply(
    parameters: Mapping[str, Tensor],
    gradient_of: Callable[[Tensor], Tensor],
    clip: float,
    state: Mapping[str, Tensor],
    config: OptimizerConfig,
    step: int,
) -> list[float]:
    """Take the step with this number, from 1, in place, on the gradient times `clip`. Returns the move's `squares`."""
    if not parameters:
        return []
    numbers = next(iter(parameters.values())).new_tensor(_numbers(config, clip, step))
    rule, moments = (_adamw, _MOMENTS) if config.name == "adamw" else (_sgd, ())

    def change(name: str, weight: Tensor) -> Tensor:
        old = [weight.view(-1), *(state[f"{moment}/{name}"].view(-1) for moment in moments)]
        new = rule(numbers, old[0], gradient_of(weight).view(-1), *old[1:])
        moved = (new[0] - old[0]).view(weight.shape)
        for target, values in zip(old, new, strict=True):
            target.copy_(values)
        return moved

    return squares(change(name, weight) for name, weight in parameters.items())
