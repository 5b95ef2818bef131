"""What every process of a team does when the leader asks."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from rshd.plan.changes import code_digests
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.records import Grade
from rshd.stages.policy.train.trainer import Trainer
from rshd.stages.tasks.interface import Attempts, Judge
from rshd.train.distributed.group import PATIENCE, abandon
from rshd.train.policy_spec import PolicySpec, build
from rshd.train.task import judging

Order = tuple[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Failed:
    error: Exception


class _Closing(nn.Module):
    """A last micro-batch with zero gradient. Members have unequal numbers of real ones, or none, and DDP reduces
    all that has been accumulated when a backward pass goes through it."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(nn.Parameter(tensor.detach()) for tensor in parameters)

    def forward(self) -> Tensor:
        return torch.stack([parameter.sum() for parameter in self.trained]).sum() * 0


class Member:
    judge: Judge
    trainer: Trainer
    _ddp: DistributedDataParallel

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources

    def open_judge(self, config: Config, graders: Mapping[str, str], code: Mapping[str, str]) -> None:
        if code_digests(config) != code:
            raise Refused(f"process {dist.get_rank()} has other source than the plan; install the same on every host")
        self.judge = self._resources.enter_context(judging(config, graders))

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        return self.judge.grade(data, groups)

    def load(self, spec: PolicySpec) -> None:
        self.trainer = build(spec)

    def connect(self) -> None:
        parameters = list(self.trainer.policy.parameters.values())
        group = dist.new_group(backend="nccl" if parameters[0].is_cuda else "gloo", timeout=PATIENCE)
        self._ddp = DistributedDataParallel(_Closing(parameters), process_group=group, init_sync=False)

    def ask_trainer(self, method: str, *arguments: Any) -> Any:
        return getattr(self.trainer, method)(*arguments)

    def reduce(self) -> None:
        pairs = list(zip(self.trainer.policy.parameters.values(), self._ddp.parameters(), strict=True))
        for trained, wrapped in pairs:
            wrapped.grad = trained.grad
        self._ddp().backward()
        for trained, wrapped in pairs:
            trained.grad, wrapped.grad = wrapped.grad, None
        # DDP averages, while the members' gradients are parts of one sum.
        torch._foreach_mul_(list(self.trainer.gradients().values()), dist.get_world_size())

    def exchange(self, orders: Sequence[Order | None] | None = None) -> list[Any] | None:
        """Take one order, carry it out and report. Only the leader gives orders and gets reports. None dismisses."""
        mine: list[Any] = [None]
        reports: list[Any] = [None] * dist.get_world_size()
        try:
            dist.scatter_object_list(mine, list(orders) if orders else None, src=0)
            if mine[0] is None:
                return None
            dist.gather_object(self._carry_out(*mine[0]), reports if orders else None, dst=0)
        except RuntimeError:
            abandon()
        return reports

    def _carry_out(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return getattr(self, name)(*arguments)
        except Exception as error:  # The leader raises it, after every member has reported.
            return Failed(error)
