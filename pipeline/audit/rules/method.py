"""The records against the method's rules as `plain.py` states them. No stage's code is used here."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product, zip_longest
from statistics import fmean
from typing import Any

from rshd.audit.results import expect, figures_of, named
from rshd.audit.rules import plain
from rshd.metrics.scalar_loss import Rows
from rshd.schemas.config import Arm, Config, MethodConfig
from rshd.schemas.errors import Damaged
from rshd.schemas.records import Finish, Probes, Replay, Rollout
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step

_KEYS = ("set", "position", "index", "replay")


def _due(slot: Slot, step: Step, config: Config, sizes: Mapping[str, int]) -> Iterable[tuple[Any, ...]]:
    """Lazily, since the counts in a plan can be far larger than its records."""
    method = config.method
    match slot.stage:
        case Stage.ROLLOUT:
            return product(range(config.problems_per_step), range(method.group_size))
        case Stage.NOTE if slot.round == 1:
            return (one.place for one in step.rollouts if one.grade.mark == "fail")
        case Stage.NOTE:
            return (one.place for one in step.decisions(1) if one.outcome not in ("admitted", "barred"))
        case Stage.SCREEN | Stage.ADMIT:
            return (one.place for one in step.notes(slot.round))
        case Stage.REPLAY:
            clean = (one.place for one in step.screenings(slot.round) if one.verdict == "clean")
            return ((*place, number) for place in clean for number in range(method.replays))
        case Stage.EVALUATE:
            rows = ((name, row) for name in sorted(config.data.eval) for row in range(sizes[f"eval-{name}"]))
            return ((*row, index) for row in rows for index in range(config.evaluation.samples))
        case Stage.PROBE | Stage.UPDATE:
            return [()]


def check_places(slot: Slot, step: Step, config: Config, sizes: Mapping[str, int]) -> None:
    """Check 2.1."""
    records = step.records[slot.stage, slot.round]
    for due, record in zip_longest(_due(slot, step, config, sizes), records):
        if due is None:
            raise Damaged(f"{named(slot, record)}: a record that is not due")
        if record is None or due != tuple(getattr(record, key) for key in _KEYS if hasattr(record, key)):
            keys = _KEYS if slot.stage is Stage.EVALUATE else _KEYS[1:]
            place = "".join(f", {key} {value}" for key, value in zip(keys, due, strict=False))
            raise Damaged(f"{slot}{place}: the record is due, but missing or out of order")


def check_decisions(slot: Slot, step: Step, config: Config) -> None:
    """Check 2.6."""
    method, replays, size = config.method, step.replays(slot.round), config.method.group_size
    for screening, decision in zip(step.screenings(slot.round), step.decisions(slot.round), strict=True):
        where, tries = named(slot, decision), replays.get(decision.place, [])
        group = [one.grade.mark for one in step.rollouts[decision.position * size :][:size]]
        marks = [one.grade.mark for one in tries]
        overflowed = any(one.sample.finish is Finish.OVERFLOW for one in tries)
        outcome = plain.outcome(screening.verdict, group, marks, overflowed, method.arm is not Arm.UNTESTED)
        expect(where, "group_passes", sum(mark == "pass" for mark in group), decision.group_passes)
        passes = sum(mark == "pass" for mark in marks) if tries else None
        expect(where, "replay_passes", passes, decision.replay_passes)
        expect(where, "outcome", outcome, decision.outcome)
        picked = plain.pick(slot.seed, config.steps_before + slot.step, slot.round, *decision.place, method.replays)
        expect(where, "picked replay", picked if outcome == "admitted" else None, decision.picked)


def rewarded(step: Step, config: Config, exact: bool = True) -> Iterator[tuple[Rollout, float, int]]:
    """The rollouts that have a gradient, each with its advantage and its divisor."""
    method, rollouts = config.method, step.rollouts
    groups = (rollouts[start : start + method.group_size] for start in range(0, len(rollouts), method.group_size))
    # 0.1.0 trained on pass or fail alone.
    values = {one.place: one.grade.value if exact else float(one.grade.mark == "pass") for one in rollouts}
    rewards = [
        plain.rewards([one.grade.mark for one in group], [values[one.place] for one in group]) for group in groups
    ]
    gains = zip(rollouts, plain.advantages(rewards, method.scale_rewards), strict=True)
    counted = [(one, gain) for one, gain in gains if not (method.mask_truncated and one.sample.finish != "stop")]
    tokens = sum(len(one.sample.ids) for one, _ in counted)
    for one, gain in counted:
        if gain or method.beta:
            own = len(one.sample.ids) if exact else 1
            yield one, gain, plain.divisor(method.loss_type, own, tokens, len(rollouts), config.sampling.max_tokens)


def distilled(step: Step, method: MethodConfig) -> Iterator[tuple[int, Replay]]:
    """The picked replays, with their rounds."""
    for round_ in method.round_numbers:
        picked = {(one.place, one.picked) for one in step.decisions(round_)}
        tries = (one for group in step.replays(round_).values() for one in group)
        yield from ((round_, one) for one in tries if (one.place, one.replay) in picked)


def _aux_loss(teacher: Rows, student: Rows, clip: float) -> float:
    return plain.linear_loss(plain.aux_gradients(teacher, student, clip), chain.from_iterable(student))


def check_loss(slot: Slot, step: Step, config: Config, exact: bool) -> None:
    """Check 2.7."""
    same, method = figures_of(exact), config.method
    update, gains, picks = step.update, list(rewarded(step, config, exact)), list(distilled(step, method))
    expect(slot, "scored rollouts", [one.place for one, *_ in gains], [one.place for one in update.scored])
    for (rollout, gain, _), scored in zip(gains, update.scored, strict=True):
        same(named(slot, rollout), "advantage", gain, scored.advantage)
        expect(named(slot, rollout), "has reference scores", method.beta > 0, scored.reference is not None)
    targets = [(one.round, *one.place, one.replay) for one in update.targets]
    expect(slot, "distilled replays", [(round_, *one.place, one.replay) for round_, one in picks], targets)
    for (_, replay), target in zip(picks, update.targets, strict=True):
        lengths = len(target.teacher), len(target.student)
        expect(named(slot, replay), "numbers of scores", (len(replay.sample.ids),) * 2, lengths)
    logprobs: list[Sequence[float]] = [rollout.sample.logprobs for rollout, *_ in gains]
    if not exact:
        # Its trainer had other log-probs than its sampler, and kept only their mean.
        logprobs = [[one.mean_logprob] for one in update.scored]
    for (rollout, *_), own, scored in zip(gains, logprobs, update.scored, strict=True):
        expect(named(slot, rollout), "mean log-prob", fmean(own), scored.mean_logprob)
    gradients = (
        plain.grpo_gradients(gain, own, scored.reference, method.beta, divisor)
        for (_, gain, divisor), own, scored in zip(gains, logprobs, update.scored, strict=True)
    )
    grpo = plain.linear_loss(chain.from_iterable(gradients), chain.from_iterable(logprobs))
    teacher, student = [one.teacher for one in update.targets], [one.student for one in update.targets]
    aux = _aux_loss(teacher, student, method.lift_clip)
    same(slot, "loss_grpo", grpo, update.loss_grpo)
    same(slot, "loss_aux", aux, update.loss_aux)
    same(slot, "loss", grpo + method.distill_weight * aux, update.loss)


def check_lineage(slot: Slot, step: Step, left: str | None, config: Config) -> None:
    """Check 2.8. `left` is what the last update left."""
    due = left or step.rollouts[0].weights_sha256
    if slot.stage is Stage.UPDATE:
        expect(slot, "weights_before", due, step.update.weights_before)
        if not config.trains:
            expect(slot, "a pilot's weights_after", due, step.update.weights_after)
    for rollout in step.rollouts if slot.stage is Stage.ROLLOUT else ():
        expect(named(slot, rollout), "weights_sha256", due, rollout.weights_sha256)


def check_probes(slot: Slot, probes: Probes, clip: float, exact: bool) -> None:
    """Check 2.9."""
    same = figures_of(exact)
    for loss in probes.losses:
        where = f"{slot}, probe {loss.name!r:.80}"
        same(where, "loss_aux", _aux_loss(loss.teacher, loss.student, clip), loss.loss_aux)
        gradients = plain.aux_gradients(loss.teacher, loss.student, clip)
        for gradient, student, teacher in zip(gradients, loss.student_gradient, loss.teacher_gradient, strict=True):
            same(where, "the student's gradient", gradient, student)
            same(where, "the teacher's gradient", 0.0, teacher)
    for one in probes.admissions:
        gain = plain.beats(one.replay_passes, one.replays, one.group_passes, one.group_size)
        expect(f"{slot}, probe {one.name!r}", "beats its group", one.name != "tie", gain)
        if one.name != "leak":
            expect(f"{slot}, probe {one.name!r}", "outcome", "admitted" if gain else "no_gain", one.outcome)


def counts(slot: Slot, step: Step) -> dict[str, int]:
    """The slot's part in the headline counts."""
    records: Any = step.records[slot.stage, slot.round]
    found = Counter[str]()
    for one in records:
        if getattr(one, "sample", None):
            found[f"tokens_{slot.stage}"] += len(one.sample.ids)
        if slot.stage in (Stage.ROLLOUT, Stage.REPLAY):
            found.update({f"{slot.stage}s": 1, f"{slot.stage}s_passed": int(one.grade.mark == "pass")})
        elif slot.stage is Stage.NOTE:
            found["notes_written"] += 1
        elif slot.stage is Stage.ADMIT:
            found.update({f"notes_{one.outcome}": 1, "notes_rejected": int(one.outcome != "admitted")})
        elif slot.stage is Stage.UPDATE:
            for target in one.targets:
                lifts = [ours > theirs for ours, theirs in zip(target.teacher, target.student, strict=True)]
                found.update({"distilled_tokens": len(lifts), "positive_lift_tokens": sum(lifts)})
    return dict(found)
