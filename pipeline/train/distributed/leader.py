"""The leader's view of a team: a judge and a trainer that share out their work and look like a single one."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor

from rshd.plan.changes import PlannedCode
from rshd.schemas.config import Config
from rshd.schemas.graders import Graders
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Leak
from rshd.stages.policy.interface import ALL, Completion, Pair, Request, Share
from rshd.stages.policy.train.batch import Batch, Scores
from rshd.stages.policy.train.trainer import Movement, Start, Trainer
from rshd.stages.tasks.interface import Attempts, Judge, Unscreened
from rshd.train.distributed.group import joined
from rshd.train.distributed.member import Failed, Member
from rshd.train.policy_spec import PolicySpec

T = TypeVar("T")


def share_out(items: Sequence[T], size: int, key: Callable[[T], Hashable], cost: Callable[[T], int]) -> list[list[int]]:
    """Each member's item numbers. Items with one key stay together; the costliest go first, to the least loaded."""
    bundles: dict[Hashable, list[int]] = {}
    for number, item in enumerate(items):
        bundles.setdefault(key(item), []).append(number)
    weighed = [(sum(cost(items[number]) for number in bundle), bundle) for bundle in bundles.values()]
    loads, shares = [0] * size, [list[int]() for _ in range(size)]
    for weight, bundle in sorted(weighed, key=lambda pair: -pair[0]):
        member = loads.index(min(loads))
        loads[member] += weight
        shares[member] += bundle
    return [sorted(share) for share in shares]


def _in_order(shares: Sequence[Sequence[int]], results: Sequence[Sequence[T]]) -> list[T]:
    found = {
        number: one
        for share, part in zip(shares, results, strict=True)
        for number, one in zip(share, part, strict=True)
    }
    return [found[number] for number in range(len(found))]


class Team:
    def __init__(self, member: Member) -> None:
        self.size = dist.get_world_size()
        self.member = member
        self.listening = True
        """False while an exchange is under way, and so after one that a signal broke off."""

    def each(self, name: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        self.listening = False
        reports = self.member.exchange([(name, one) for one in arguments]) or []
        self.listening = True
        for report in reports:
            if isinstance(report, Failed):
                raise report.error
        return reports

    def all(self, name: str, *arguments: Any) -> list[Any]:
        return self.each(name, [arguments] * self.size)

    def judge(
        self, own: Judge, config: Config, graders: Mapping[str, Graders], copies: Mapping[str, str], code: PlannedCode
    ) -> Judge:
        self.all("open_judge", config, graders, copies, code)
        return _TeamJudge(self, own)

    def build(self, spec: PolicySpec) -> Trainer:
        self.all("load", spec)
        self.all("connect")
        return _TeamTrainer(self)


@dataclass(frozen=True)
class _TeamJudge:
    team: Team
    own: Judge

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        shares = share_out(groups, self.team.size, id, lambda group: len(group[1]))
        return _in_order(shares, self.team.each("grade", [(data, [groups[n] for n in share]) for share in shares]))

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        return self.own.find_leaks(notes)


class _TeamTrainer(Trainer):
    """Every member holds the same weights, so reading them needs only the leader's own."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.policy = team.member.trainer.policy

    def checkpoint(self) -> dict[str, Tensor]:
        return self._team.member.trainer.checkpoint()

    def distance_from_start(self) -> float:
        return self._team.member.trainer.distance_from_start()

    def begin(self, seed: int, start: Start) -> None:
        self._team.all("ask_trainer", "begin", seed, start)

    def restore(self, checkpoint: Mapping[str, Tensor]) -> None:
        self._team.all("ask_trainer", "restore", checkpoint)

    def step(self, rate_share: float = 1.0) -> Movement:
        movement: Movement = self._team.all("ask_trainer", "step", rate_share)[0]
        return movement

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        shares = share_out(
            requests, self._team.size, lambda one: one.prompt, lambda one: len(one.prompt) + one.max_tokens
        )
        orders = [("sample", [requests[number] for number in share]) for share in shares]
        return _in_order(shares, self._team.each("ask_trainer", orders))

    def reference(self, pairs: Sequence[Pair]) -> list[tuple[float, ...]]:
        shares = share_out(pairs, self._team.size, lambda one: one.prompt, lambda one: len(one.response))
        return _in_order(
            shares, self._team.each("ask_trainer", [("reference", [pairs[n] for n in one]) for one in shares])
        )

    def backward(self, batch: Batch, share: Share = ALL) -> Scores:
        """Whole packs are shared out, since the gradient depends on which tokens share one."""
        size = self._team.size
        shares = (Share(share.number + member * share.of, share.of * size) for member in range(size))
        parts: list[Scores] = self._team.each("ask_trainer", [("backward", batch, one) for one in shares])
        self._team.all("reduce")
        return {number: score for part in parts for number, score in part.items()}


@contextmanager
def assembled() -> Iterator[Team | None]:
    """The first process gets the team. Every other serves it, and gets None once it has been dismissed."""
    with joined(), ExitStack() as resources:
        member = Member(resources)
        if dist.get_rank():
            while member.exchange() is not None:
                pass
            yield None
            return
        team = Team(member)
        try:
            yield team
        finally:
            if team.listening:
                member.exchange([None] * team.size)
