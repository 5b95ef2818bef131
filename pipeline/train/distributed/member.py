"""What every process of a team does when the leader asks."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from rshd.plan.changes import PlannedCode
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.graders import Graders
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


class Member:
    judge: Judge
    trainer: Trainer
    _group: dist.ProcessGroup

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources

    def open_judge(
        self, config: Config, graders: Mapping[str, Graders], copies: Mapping[str, str], code: PlannedCode
    ) -> None:
        if code.changed_package() or code.changed_functions(config, copies):
            raise Refused(f"process {dist.get_rank()} has other source than the plan; install the same on every host")
        self.judge = self._resources.enter_context(judging(config, graders, copies))

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        return self.judge.grade(data, groups)

    def load(self, spec: PolicySpec) -> None:
        self.trainer = build(spec)

    def connect(self) -> None:
        on_gpu = next(iter(self.trainer.policy.parameters.values())).is_cuda
        self._group = dist.new_group(backend="nccl" if on_gpu else "gloo", timeout=PATIENCE)

    def ask_trainer(self, method: str, *arguments: Any) -> Any:
        return getattr(self.trainer, method)(*arguments)

    def reduce(self) -> None:
        """Of integers, so every member gets the sum that one process would."""
        dist.all_reduce(self.trainer.policy.gradient.integers, group=self._group)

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
