"""A policy together with its optimiser's state: all that a checkpoint holds."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from rshd.schemas.config import OptimizerConfig
from rshd.schemas.errors import Damaged, Refused
from rshd.stages.policy.interface import Completion, Pair, Policy, Request, Share
from rshd.stages.policy.train import objective, optimizer, weights
from rshd.stages.policy.train.batch import Batch, Movement, Scores
from rshd.stages.policy.train.shards import Peers, Shards

WEIGHTS = "weights/"
# As in torch's own gradient clipping.
_CLIP_EPSILON = 1e-6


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


def _misfit(found: Mapping[str, Tensor], like: Mapping[str, Tensor]) -> str | None:
    for name in sorted(found.keys() | like.keys()):
        have, want = ((one[name].dtype, tuple(one[name].shape)) if name in one else None for one in (found, like))
        if have != want:
            return f"the checkpoint does not fit the model: expected {name} to be {want}, found {have}"
    return None


class Trainer:
    """Among peers, all call each method but `sample` and `digest` together, and only the first is given any file."""

    def __init__(self, policy: Policy, config: OptimizerConfig, peers: Peers | None = None) -> None:
        self.policy = policy
        self._config, self._peers = config, peers or Peers()
        self._shards = Shards(policy.parameters, policy.gradient, self._peers)
        own = self._shards.own
        self._moments = {name: torch.zeros_like(own[of]) for name, of in optimizer.state_names(own, config).items()}
        self._steps = torch.zeros((), dtype=torch.int64)
        self._origin: dict[str, Tensor] = {}

    @torch.no_grad()
    def _take(self, found: Mapping[str, Tensor], like: Mapping[str, Tensor], into: Mapping[str, Tensor]) -> None:
        """From the first process, one tensor at a time."""
        if misfit := self._peers.gather(_misfit(found, like))[0]:
            raise Damaged(misfit)
        for name, shaped in like.items():
            target = into[name] if name in into else torch.empty_like(shaped)
            if name in found:
                target.copy_(found[name])
            self._peers.broadcast(target.detach(), 0)

    def begin(self, seed: int, start: Start) -> None:
        """Go to where a seed's training starts."""
        parameters = self.policy.parameters
        self.policy.reset(seed)
        for tensor in (self._steps, *self._moments.values()):
            tensor.zero_()
        given = None if start.weights is None else [name for name in parameters if start.whole or name in start.weights]
        given, continued = self._peers.gather((given, start.checkpoint is not None))[0]
        if given is not None:
            self._take(start.weights or {}, {name: parameters[name] for name in given}, parameters)
        self._origin = self._stashed()
        if continued:
            self.restore(start.checkpoint or {})

    def _stashed(self) -> dict[str, Tensor]:
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._shards.own.items()}

    def _put(self, stashed: Mapping[str, Tensor]) -> None:
        for name, tensor in self._shards.own.items():
            tensor.detach().copy_(stashed[name])
        self._shards.spread()

    def checkpoint(self) -> dict[str, Tensor]:
        """The live tensors, not copies. Among peers it lacks the moments that others own."""
        trained = {WEIGHTS + name: tensor for name, tensor in self.policy.parameters.items()}
        return {"steps": self._steps} | trained | self._moments

    def _whole(self) -> tuple[dict[str, Tensor], dict[str, int]]:
        """A tensor like each of a whole checkpoint's, and for each moment its owner."""
        parameters = self.policy.parameters
        moments = optimizer.state_names(parameters, self._config)
        shared = {name: one for name, one in self.checkpoint().items() if name not in moments}
        like = shared | {name: parameters[of] for name, of in moments.items()}
        return like, {name: self._shards.owners[of] for name, of in moments.items()}

    def restore(self, checkpoint: Mapping[str, Tensor]) -> None:
        self._take(checkpoint, self._whole()[0], self.checkpoint())

    def save(self, path: Path | None) -> None:
        """The first process writes the checkpoint as its parts arrive."""
        (like, owners), held = self._whole(), self.checkpoint()

        def part(name: str) -> Tensor:
            tensor = held[name] if name in held else torch.empty_like(like[name])
            if name in owners:
                self._peers.broadcast(tensor, owners[name])
            return tensor

        parts = map(part, like)
        try:
            if path:
                weights.save(like, path, parts)
        finally:
            deque(parts, maxlen=0)

    def digest(self) -> str:
        return weights.digest(self.policy.parameters)

    def _norm(self, own_squares: list[float]) -> float:
        return weights.root(self._peers.gather(own_squares))

    def distance_from_start(self) -> float:
        return self._norm(weights.squares(weights.differences(self._shards.own, self._origin)))

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        return self.policy.sample(requests)

    @torch.no_grad()
    def reference(self, pairs: Sequence[Pair]) -> list[tuple[float, ...]]:
        """Log-probs under the weights that training began with, which take the place of today's for a moment."""
        current = self._stashed()
        self._put(self._origin)
        found = {number: tuple(one.tolist()) for part in self.policy.score(pairs) for number, one in part.items()}
        self._put(current)
        return [found[number] for number in range(len(pairs))]

    @torch.no_grad()
    def forward(self, batch: Batch) -> Scores:
        """The scores that `backward` would give, and no gradient."""
        return objective.backward(self.policy, batch, Share(self._peers.rank, self._peers.size))

    def backward(self, batch: Batch) -> Scores:
        """Leaves each parameter's gradient with its owner. Peers share out whole packs, and return their own scores."""
        self.policy.gradient.clear()
        scores = objective.backward(self.policy, batch, Share(self._peers.rank, self._peers.size))
        self._shards.finish_gradient()
        return scores

    def step(self, rate_share: float = 1.0) -> Movement:
        """At this share of the learning rate. Where there is no gradient it is 0, so the optimiser still advances."""
        own, gradient, limit = self._shards.own, self.policy.gradient, self._config.max_grad_norm
        gradient.refuse_overflow()
        size = self._norm(weights.squares(map(gradient.value, own.values())))
        clip = limit / (size + _CLIP_EPSILON) if size > limit else 1.0
        self._steps += 1
        config = self._config.model_copy(update={"learning_rate": self._config.learning_rate * rate_share})
        moved = self._norm(optimizer.apply(own, gradient.value, clip, self._moments, config, int(self._steps)))
        gradient.clear()
        if not math.isfinite(moved):
            raise Refused(
                "the update made the weights non-finite. Start a new run with a lower optimizer.learning_rate."
            )
        self._shards.spread()
        return Movement(size, moved)
