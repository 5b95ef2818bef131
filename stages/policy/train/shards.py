"""Processes that share one training. Each owns some parameters, and alone holds their gradient sums and moments."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.gradient_sum import GradientSum

T = TypeVar("T")

# Values of other processes' sums that one holds before it hands them over. Most sets of adapters are smaller.
BUCKET = {"cpu": 2**23, "cuda": 2**27}


class Peers:
    """The collectives, here for a process that is alone. Every process makes the same calls in the same order."""

    rank, size = 0, 1

    def gather(self, value: T) -> list[T]:
        """Each process's small value, for all."""
        return [value]

    def broadcast(self, tensor: Tensor, source: int) -> None:
        pass

    def reduce(self, tensor: Tensor, target: int) -> None:
        """Leaves the sum in the target's tensor."""


class Shards:
    def __init__(self, parameters: Mapping[str, Tensor], gradient: GradientSum, peers: Peers) -> None:
        self._parameters, self._gradient, self._peers = parameters, gradient, peers
        self.owners: dict[str, int] = {}
        loads = [0] * peers.size
        for name in sorted(parameters, key=lambda name: -parameters[name].numel()):
            self.owners[name] = loads.index(min(loads))
            loads[self.owners[name]] += parameters[name].numel()
        self.own = {name: tensor for name, tensor in parameters.items() if self.owners[name] == peers.rank}
        self._foreign = {tensor: name for name, tensor in parameters.items() if name not in self.own}
        if self._foreign:
            gradient.before_growing = self._make_room

    def spread(self) -> None:
        """Give every process each parameter as its owner has it."""
        for name, tensor in self._parameters.items():
            self._peers.broadcast(tensor.detach(), self.owners[name])

    def _held(self) -> list[Tensor]:
        return [parameter for parameter in self._gradient.sums if parameter in self._foreign]

    def _make_room(self, parameter: Tensor) -> None:
        held = sum(one.numel() for one in self._held())
        if held and parameter in self._foreign and held + parameter.numel() > BUCKET[parameter.device.type]:
            self._hand_over(finished=False)

    def _hand_over(self, finished: bool) -> bool:
        """One round, which each process joins when its bucket is full or its passes are finished.

        They first agree on what to send, since processes meet other experts and have other numbers of packs. The sums
        are integers, so no round changes a bit. Returns whether all were finished.
        """
        sums, reports = (
            self._gradient.sums,
            self._peers.gather((finished, [self._foreign[one] for one in self._held()])),
        )
        for name in sorted({name for _, names in reports for name in names}):
            parameter = self._parameters[name]
            found = sums.pop(parameter, None)
            found = torch.zeros(parameter.shape, dtype=torch.int64, device=parameter.device) if found is None else found
            self._peers.reduce(found, self.owners[name])
            if name in self.own:
                sums[parameter] = found
        return all(done for done, _ in reports)

    def finish_gradient(self) -> None:
        while not self._hand_over(finished=True):
            pass
        self._gradient.load.fill_(sum(self._peers.gather(int(self._gradient.load))))
