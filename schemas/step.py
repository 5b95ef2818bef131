"""One seed's records of one step, as far as they have been written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from rshd.schemas.records import (
    Decision,
    Evaluation,
    Note,
    Probes,
    Record,
    Replay,
    Rollout,
    Screening,
    Update,
)
from rshd.schemas.slots import Stage

Place = tuple[int, int]


@dataclass(frozen=True)
class Group:
    """One problem's rollouts."""

    problem: int
    rollouts: Sequence[Rollout]

    @property
    def size(self) -> int:
        return len(self.rollouts)

    @property
    def passes(self) -> int:
        return sum(rollout.grade.passed for rollout in self.rollouts)

    @property
    def decided(self) -> bool:
        return all(rollout.grade.decided for rollout in self.rollouts)


@dataclass(frozen=True)
class Step:
    records: dict[tuple[Stage, int], Sequence[Record]] = field(default_factory=dict)
    """By stage and round."""

    @property
    def probes(self) -> Probes:
        return cast(Probes, self.records[Stage.PROBE, 0][0])

    @property
    def rollouts(self) -> Sequence[Rollout]:
        return cast(Sequence[Rollout], self.records[Stage.ROLLOUT, 0])

    def groups(self) -> dict[int, Group]:
        """By position."""
        members = defaultdict(list)
        for rollout in self.rollouts:
            members[rollout.position].append(rollout)
        return {position: Group(rollouts[0].problem, rollouts) for position, rollouts in members.items()}

    def notes(self, round_: int) -> Sequence[Note]:
        return cast(Sequence[Note], self.records[Stage.NOTE, round_])

    def screenings(self, round_: int) -> Sequence[Screening]:
        return cast(Sequence[Screening], self.records[Stage.SCREEN, round_])

    def replays(self, round_: int) -> dict[Place, list[Replay]]:
        """By the place of their note."""
        by_note = defaultdict(list)
        for replay in cast(Sequence[Replay], self.records[Stage.REPLAY, round_]):
            by_note[replay.place].append(replay)
        return dict(by_note)

    def decisions(self, round_: int) -> Sequence[Decision]:
        return cast(Sequence[Decision], self.records[Stage.ADMIT, round_])

    @property
    def update(self) -> Update:
        return cast(Update, self.records[Stage.UPDATE, 0][0])

    @property
    def evaluations(self) -> Sequence[Evaluation]:
        return cast(Sequence[Evaluation], self.records[Stage.EVALUATE, 0])
