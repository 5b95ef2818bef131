"""The leader's view of a team: a judge and a trainer that share out their work and look like a single one."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch.distributed as dist
from torch import Tensor

from rshd.plan.changes import PlannedCode
from rshd.schemas.config import Config
from rshd.schemas.graders import Graders
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Leak
from rshd.stages.policy.interface import Completion, Pair, Request
from rshd.stages.policy.train.batch import Batch, Movement, Scores
from rshd.stages.policy.train.trainer import Start, Trainer
from rshd.stages.tasks.interface import Attempts, Judge, Unscreened
from rshd.train.distributed.group import joined
from rshd.train.distributed.member import Failed, Member, OnTrainer, Order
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

    def each(self, orders: Sequence[Order[T]]) -> list[T]:
        self.listening = False
        reports = self.member.exchange(orders) or []
        self.listening = True
        for report in reports:
            if isinstance(report, Failed):
                raise report.error
        return reports

    def judge(
        self, own: Judge, config: Config, graders: Mapping[str, Graders], copies: Mapping[str, str], code: PlannedCode
    ) -> Judge:
        self.each([partial(Member.open_judge, config=config, graders=graders, copies=copies, code=code)] * self.size)
        return _TeamJudge(self, own)

    def build(self, spec: PolicySpec) -> Trainer:
        self.each([partial(Member.load, spec=spec)] * self.size)
        return _TeamTrainer(self)


@dataclass(frozen=True)
class _TeamJudge:
    team: Team
    own: Judge

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        shares = share_out(groups, self.team.size, id, lambda group: len(group[1]))
        orders = [partial(Member.grade, data=data, groups=[groups[n] for n in share]) for share in shares]
        return _in_order(shares, self.team.each(orders))

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        return self.own.find_leaks(notes)


class _TeamTrainer(Trainer):
    """Every member holds the same weights, so reading them needs only the leader's own."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.policy = team.member.trainer.policy

    def _each(self, calls: Iterable[Callable[[Trainer], T]]) -> list[T]:
        return self._team.each([OnTrainer(call) for call in calls])

    def _all(self, own: Callable[[Trainer], T], others: Callable[[Trainer], T] | None = None) -> list[T]:
        return self._each([own, *[others or own] * (self._team.size - 1)])

    def begin(self, seed: int, start: Start) -> None:
        self._all(partial(Trainer.begin, seed=seed, start=start), partial(Trainer.begin, seed=seed, start=Start()))

    def restore(self, checkpoint: Mapping[str, Tensor]) -> None:
        self._all(partial(Trainer.restore, checkpoint=checkpoint), partial(Trainer.restore, checkpoint={}))

    def save(self, path: Path | None) -> None:
        self._all(partial(Trainer.save, path=path), partial(Trainer.save, path=None))

    def distance_from_start(self) -> float:
        return self._all(Trainer.distance_from_start)[0]

    def step(self, rate_share: float = 1.0) -> Movement:
        return self._all(partial(Trainer.step, rate_share=rate_share))[0]

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        shares = share_out(
            requests, self._team.size, lambda one: one.prompt, lambda one: len(one.prompt) + one.max_tokens
        )
        calls = (partial(Trainer.sample, requests=[requests[number] for number in share]) for share in shares)
        return _in_order(shares, self._each(calls))

    def reference(self, pairs: Sequence[Pair]) -> list[tuple[float, ...]]:
        shares = share_out(pairs, self._team.size, lambda one: one.prompt, lambda one: len(one.response))
        calls = (partial(Trainer.reference, pairs=[pairs[number] for number in share]) for share in shares)
        return _in_order(shares, self._each(calls))

    def _scores(self, call: Callable[[Trainer], Scores]) -> Scores:
        return {number: score for part in self._all(call) for number, score in part.items()}

    def forward(self, batch: Batch) -> Scores:
        return self._scores(partial(Trainer.forward, batch=batch))

    def backward(self, batch: Batch) -> Scores:
        return self._scores(partial(Trainer.backward, batch=batch))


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
