"""A policy together with its optimiser's state: all that a checkpoint holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rshd.schemas.config import OptimizerConfig
from rshd.schemas.errors import Damaged, Refused
from rshd.stages.policy.interface import ALL, Completion, Pair, Policy, Request, Share
from rshd.stages.policy.train import objective, optimizer, weights
from rshd.stages.policy.train.batch import Batch, Scores

WEIGHTS = "weights/"
# As in torch's own gradient clipping.
_CLIP_EPSILON = 1e-6


@dataclass(frozen=True)
class Movement:
    gradient_norm: float
    step_l2: float


@dataclass(frozen=True)
class Start:
    """What a seed takes from outside. With none of it, it starts from its own initial weights."""

    weights: Mapping[str, Tensor] | None = None
    """Those that training began with. Distances and the KL term are measured from them."""
    whole: bool = True
    """An adapter may leave layers out."""
    checkpoint: Mapping[str, Tensor] | None = None
    """Where a training that is being continued has got to."""


def trained_weights(checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(WEIGHTS): tensor for name, tensor in checkpoint.items() if name.startswith(WEIGHTS)}


def _copy(found: Mapping[str, Tensor], into: Mapping[str, Tensor]) -> None:
    for name in found.keys() | into.keys():
        have, want = ((one[name].dtype, tuple(one[name].shape)) if name in one else None for one in (found, into))
        if have != want:
            raise Damaged(f"the checkpoint does not fit the model: expected {name} to be {want}, found {have}")
    with torch.no_grad():
        for name, tensor in into.items():
            tensor.copy_(found[name])


class Trainer:
    def __init__(self, policy: Policy, config: OptimizerConfig) -> None:
        self.policy = policy
        self._config = config
        self._moments = optimizer.fresh_state(policy.parameters, config)
        self._steps = torch.zeros((), dtype=torch.int64)
        self._origin: dict[str, Tensor] = {}

    def begin(self, seed: int, start: Start) -> None:
        """Go to where a seed's training starts."""
        parameters = self.policy.parameters
        self.policy.reset(seed)
        for tensor in (self._steps, *self._moments.values()):
            tensor.zero_()
        if start.weights is not None:
            _copy(
                start.weights, {name: parameters[name] for name in parameters if start.whole or name in start.weights}
            )
        self._origin = self._stashed()
        if start.checkpoint is not None:
            self.restore(start.checkpoint)

    def _stashed(self) -> dict[str, Tensor]:
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in self.policy.parameters.items()}

    def checkpoint(self) -> dict[str, Tensor]:
        """The live tensors, not copies."""
        trained = {WEIGHTS + name: tensor for name, tensor in self.policy.parameters.items()}
        return trained | self._moments | {"steps": self._steps}

    def restore(self, checkpoint: Mapping[str, Tensor]) -> None:
        _copy(checkpoint, self.checkpoint())

    def digest(self) -> str:
        return weights.digest(self.policy.parameters)

    def distance_from_start(self) -> float:
        return weights.distance(self.policy.parameters, self._origin)

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        return self.policy.sample(requests)

    @torch.no_grad()
    def reference(self, pairs: Sequence[Pair]) -> list[tuple[float, ...]]:
        """Log-probs under the weights that training began with, which take the place of today's for a moment."""
        current = self._stashed()
        _copy(self._origin, self.policy.parameters)
        found = {number: tuple(one.tolist()) for part in self.policy.score(pairs) for number, one in part.items()}
        _copy(current, self.policy.parameters)
        return [found[number] for number in range(len(pairs))]

    def backward(self, batch: Batch, share: Share = ALL) -> Scores:
        """Leaves the gradient of this share of the batch in the policy's."""
        self.policy.gradient.clear()
        return objective.backward(self.policy, batch, share)

    def step(self, rate_share: float = 1.0) -> Movement:
        """At this share of the learning rate. Where there is no gradient it is 0, so the optimiser still advances."""
        parameters, gradient, limit = self.policy.parameters, self.policy.gradient, self._config.max_grad_norm
        gradient.refuse_overflow()
        size = weights.norm(map(gradient.value, parameters.values()))
        clip = limit / (size + _CLIP_EPSILON) if size > limit else 1.0
        self._steps += 1
        config = self._config.model_copy(update={"learning_rate": self._config.learning_rate * rate_share})
        moved = optimizer.apply(parameters, gradient.value, clip, self._moments, config, int(self._steps))
        gradient.clear()
        if not math.isfinite(moved):
            raise Refused(
                "the update made the weights non-finite. Start a new run with a lower optimizer.learning_rate."
            )
        return Movement(size, moved)
