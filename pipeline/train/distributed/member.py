"""What every process of a team does when the leader asks."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch.distributed as dist

from rshd.plan.changes import PlannedCode
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.graders import Graders
from rshd.schemas.records import Grade
from rshd.stages.policy.train.trainer import Trainer
from rshd.stages.tasks.interface import Attempts, Judge
from rshd.train.distributed.group import TorchPeers, abandon
from rshd.train.policy_spec import PolicySpec, build
from rshd.train.task import judging

T = TypeVar("T")
Order = Callable[["Member"], T]

# The others may be waiting for a failed process in a collective, and then nobody would ever read its report.
REPORT_SECONDS = 15.0


@dataclass(frozen=True)
class Failed:
    error: Exception


@dataclass(frozen=True)
class OnTrainer(Generic[T]):
    call: Callable[[Trainer], T]

    def __call__(self, member: "Member") -> T:
        return self.call(member.trainer)


class Member:
    judge: Judge
    trainer: Trainer

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._unheard: threading.Timer | None = None

    def open_judge(
        self, config: Config, graders: Mapping[str, Graders], copies: Mapping[str, str], code: PlannedCode
    ) -> None:
        if code.changed_package() or code.changed_functions(config, copies):
            raise Refused(f"process {dist.get_rank()} has other source than the plan; install the same on every host")
        self.judge = self._resources.enter_context(judging(config, graders, copies))

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        return self.judge.grade(data, groups)

    def load(self, spec: PolicySpec) -> None:
        self.trainer = build(spec, TorchPeers(spec.config.device))

    def exchange(self, orders: Sequence[Order[Any] | None] | None = None) -> list[Any] | None:
        """Take one order, carry it out and report. None dismisses.

        Only the leader gives orders and gets reports. Its own order is never pickled, so it may hold a checkpoint.
        """
        mine: list[Any] = [None]
        reports: list[Any] = [None] * dist.get_world_size()
        try:
            dist.scatter_object_list(mine, [None, *orders[1:]] if orders else None, src=0)
            self._heard()
            if (order := orders[0] if orders else mine[0]) is None:
                return None
            dist.gather_object(self._carry_out(order), reports if orders else None, dst=0)
        except RuntimeError:
            abandon()
        if orders:
            self._heard()
        return reports

    def _heard(self) -> None:
        if self._unheard:
            self._unheard.cancel()

    def _carry_out(self, order: Order[T]) -> T | Failed:
        try:
            return order(self)
        except Exception as error:  # The leader raises it, after every member has reported.
            cause = f"process {dist.get_rank()} failed with {type(error).__name__}: {error}"
            self._unheard = threading.Timer(REPORT_SECONDS, abandon, [cause])
            self._unheard.daemon = True
            self._unheard.start()
            return Failed(error)
