"""Stage 5: keep a note only if its replays strictly beat the group that it came from."""

from collections.abc import Sequence

from rshd.schemas.config import Arm
from rshd.schemas.records import Decision, Finish, Outcome, Replay, Screening, Verdict
from rshd.schemas.slots import Slot
from rshd.schemas.step import Group, Step
from rshd.stages.streams import Stream


def _outcome(screening: Screening, group: Group, replays: Sequence[Replay], arm: Arm) -> Outcome:
    if screening.verdict is not Verdict.CLEAN:
        return Outcome(screening.verdict.value)
    if not group.decided:
        return Outcome.BARRED
    if any(replay.sample.finish is Finish.OVERFLOW for replay in replays):
        return Outcome.OVERFLOW
    passes = sum(replay.grade.passed for replay in replays)
    if arm is Arm.UNTESTED or passes * group.size > group.passes * len(replays):
        return Outcome.ADMITTED
    return Outcome.NO_GAIN


def admit(slot: Slot, step: Step, arm: Arm) -> list[Decision]:
    groups, replays = step.groups(), step.replays(slot.round)
    decisions = []
    for screening in step.screenings(slot.round):
        group, tries = groups[screening.position], replays.get(screening.place, [])
        outcome = _outcome(screening, group, tries, arm)
        # Uniform over all replays: picking a passing one would bias the target.
        picked = Stream.at(slot, *screening.place).below(len(tries)) if outcome is Outcome.ADMITTED else None
        decisions.append(
            Decision(
                position=screening.position,
                index=screening.index,
                outcome=outcome,
                group_passes=group.passes,
                replay_passes=sum(replay.grade.passed for replay in tries) if tries else None,
                picked=picked,
            )
        )
    return decisions
