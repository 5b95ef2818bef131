"""Torch's functional optimisers, over state that is plain named tensors.

The optimiser classes import the compiler, which takes longer than a whole diagnostic run.
"""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from rshd.schemas.config import OptimizerConfig
from rshd.stages.policy.train.weights import norm

# Values stepped at a time, which bounds the copy made to measure the movement.
_CHUNK_VALUES = 2**26
_MOMENTS = ("mean", "variance")


def fresh_state(parameters: Mapping[str, Tensor], config: OptimizerConfig) -> dict[str, Tensor]:
    moments = _MOMENTS if config.name == "adamw" else ()
    return {f"{moment}/{name}": torch.zeros_like(tensor) for moment in moments for name, tensor in parameters.items()}


def _chunks(parameters: Mapping[str, Tensor]) -> Iterator[list[str]]:
    names: list[str] = []
    values = 0
    for name, tensor in parameters.items():
        if names and values + tensor.numel() > _CHUNK_VALUES:
            yield names
            names, values = [], 0
        names.append(name)
        values += tensor.numel()
    yield names


@torch.no_grad()
def apply(
    parameters: Mapping[str, Tensor],
    gradients: Mapping[str, Tensor],
    state: Mapping[str, Tensor],
    config: OptimizerConfig,
    steps_done: int,
) -> float:
    """Take one step in place. Returns the distance moved."""
    moved = []
    rates = {"lr": config.learning_rate, "weight_decay": config.weight_decay}
    for names in _chunks(parameters):
        tensors, own = [parameters[name] for name in names], [gradients[name] for name in names]
        before = [tensor.clone() for tensor in tensors]
        if config.name == "sgd":
            momenta: list[Tensor | None] = [None] * len(names)
            sgd(tensors, own, momenta, momentum=0.0, dampening=0.0, nesterov=False, maximize=False, **rates)  # type: ignore[arg-type]
        else:
            means, variances = ([state[f"{moment}/{name}"] for name in names] for moment in _MOMENTS)
            counts = list(torch.full((len(names),), float(steps_done), device=tensors[0].device).unbind())
            beta1, beta2 = config.betas
            adamw(
                tensors, own, means, variances, [], counts,
                fused=True, amsgrad=False, beta1=beta1, beta2=beta2, eps=config.epsilon, maximize=False, **rates,  # type: ignore[arg-type]
            )  # fmt: skip
        moved.append(norm(old.sub_(new) for old, new in zip(before, tensors, strict=True)))
    return math.hypot(*moved)
