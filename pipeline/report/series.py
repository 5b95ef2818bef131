"""Runs that are one experiment under different seeds, gathered under one label and colour."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from rshd.metrics.scoring import describe_scoring, scoring
from rshd.metrics.steps import finished_steps
from rshd.read import summary
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.report.evidence import Examined
from rshd.schemas.base import Metrics
from rshd.schemas.config import Arm, Config

# The first five are the arms', in their order. From Okabe and Ito's palette, which suits colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#8a8f98", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8d6bc4", "#a0785a")


@dataclass(frozen=True)
class Training:
    """One seed of one run, if it has begun."""

    seed: int
    total: Metrics
    steps: list[Metrics]


@dataclass(frozen=True)
class Member:
    name: str
    run: Run
    trainings: list[Training]
    remarks: list[str]


@dataclass(frozen=True)
class Series:
    number: int
    label: str
    colour: str
    members: list[Member]

    @property
    def config(self) -> Config:
        return self.members[0].run.config

    @property
    def sealed(self) -> bool:
        return all(member.run.sealed for member in self.members)

    @property
    def scoring(self) -> str:
        return "".join(describe_scoring(scoring(self.config)))

    @cached_property
    def trainings(self) -> list[Training]:
        return [training for member in self.members for training in member.trainings]

    @property
    def held_out(self) -> list[tuple[str, str]]:
        """Name and digest of each set, since two runs may give one name to different problems."""
        listed = self.members[0].run.plan_receipt.digests
        return [(name, listed[layout.problems(f"eval-{name}")]) for name in self.config.data.eval]

    def values(self, metric: str) -> list[float]:
        return [training.total[metric] for training in self.trainings if metric in training.total]

    def total(self, metric: str) -> float:
        return sum(self.values(metric))

    def mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.values(metric)) else None

    def score_of(self, prefix: str) -> str:
        """The pass rate's name, or where some seed has none, the mean reward's."""
        unclear = any(
            f"{prefix}reward_mean" in one.total and f"{prefix}pass_rate" not in one.total for one in self.trainings
        )
        return prefix + ("reward_mean" if unclear else "pass_rate")

    @property
    def funnel(self) -> dict[str, float]:
        """Notes by outcome. The rare outcomes, and notes not yet decided, are `other`."""
        counts = {name: self.total(f"notes_{name}") for name in ("admitted", "no_gain", "leaked", "malformed")}
        return counts | {"other": self.total("notes_written") - sum(counts.values())}

    @property
    def cost(self) -> dict[str, float]:
        """Training tokens per seed."""
        return {f"{stage}s": self.mean(f"tokens_{stage}") or 0 for stage in ("rollout", "note", "replay")}

    @property
    def tokens(self) -> float:
        return sum(self.cost.values())


def _member(examined: Examined, run: Run) -> Member:
    facts = summary.facts(run)
    begun = (seed for seed in run.config.seeds if str(seed) in facts["seeds"])
    trainings = [Training(seed, facts["seeds"][str(seed)], finished_steps(run, seed)) for seed in begun]
    return Member(examined.name, run, trainings, facts["remarks"])


def _experiment(run: Run) -> object:
    config = run.config.model_dump(exclude={"seeds": True, "steps": True, "method": {"match_tokens"}})
    return config, run.plan_receipt.digests, run.plan.model, run.plan.parent


def _joins(run: Run, group: Sequence[Member]) -> bool:
    first, taken = group[0].run, {seed for member in group for seed in member.run.config.seeds}
    # Runs matched by tokens differ in steps by design.
    alike = run.config.steps == first.config.steps or bool(run.plan.matched and first.plan.matched)
    return alike and _experiment(run) == _experiment(first) and not taken & set(run.config.seeds)


def gather(examined: Sequence[Examined]) -> list[Series]:
    groups: list[list[Member]] = []
    for member in (_member(one, one.run) for one in examined if one.run):
        if group := next((group for group in groups if _joins(member.run, group)), None):
            group.append(member)
        else:
            groups.append([member])
    groups.sort(key=lambda group: list(Arm).index(group[0].run.config.method.arm))
    arms = [group[0].run.config.method.arm for group in groups]
    counts = Counter(arms)
    distinct = len(counts) == len(arms)
    return [
        Series(
            number,
            arm.value if counts[arm] == 1 else f"{arm}, {group[0].name}",
            _COLOURS[list(Arm).index(arm) if distinct else number % len(_COLOURS)],
            group,
        )
        for number, (arm, group) in enumerate(zip(arms, groups, strict=True))
    ]
