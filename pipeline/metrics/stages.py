"""The metrics of one slot."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rshd.metrics.held_out import evaluation_metrics
from rshd.metrics.probes import probe_metrics
from rshd.metrics.rewards import reward_sums
from rshd.metrics.scalar_loss import aux_loss, token_weights
from rshd.schemas.base import Metrics
from rshd.schemas.config import Config
from rshd.schemas.problem import Problem
from rshd.schemas.records import NOT_SCREENED, Evaluation, Finish, Mark, Origin, Outcome, Replay, Rollout, Verdict
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step

_MENTION = re.compile(r"\b(?:the|this|that|your|my|given|above) (?:note|hint|advice|reminder|tip)s?\b", re.I)


@dataclass(frozen=True)
class Context:
    config: Config
    problems: Mapping[str, Sequence[Problem]]
    baseline: Callable[[int], Sequence[Evaluation]]
    """A seed's evaluation before training."""


def _graded(stage: Stage, records: Sequence[Rollout | Replay | Evaluation]) -> Metrics:
    marks = Counter(record.grade.mark for record in records)
    return {
        f"tokens_{stage}": sum(len(record.sample.ids) for record in records),
        "responses_graded": len(records),
        "grader_errors": marks[Mark.ERROR],
        "grader_timeouts": marks[Mark.TIMEOUT],
        "responses_undecided": marks[Mark.UNDECIDED],
        "responses_skipped": marks[Mark.SKIPPED],
    }


def _rollout(step: Step) -> Metrics:
    groups, rollouts = step.groups().values(), step.rollouts
    cut_off = [rollout for rollout in rollouts if rollout.sample.finish is not Finish.STOP]
    failed = sum(rollout.grade.mark is Mark.FAIL for rollout in rollouts)
    return (
        _graded(Stage.ROLLOUT, rollouts)
        | reward_sums([rollout.grade for rollout in rollouts])
        | {
            "entropy_sum": math.fsum(rollout.sample.entropy or 0.0 for rollout in rollouts),
            "rollouts_undecided": sum(rollout.grade.mark is Mark.UNDECIDED for rollout in rollouts),
            "rollouts": len(rollouts),
            "rollouts_passed": sum(group.passes for group in groups),
            "rollouts_failed": failed,
            "rollouts_cut_off": len(cut_off),
            "rollouts_wrong": failed - sum(rollout.grade.mark is Mark.FAIL for rollout in cut_off),
            "groups": len(groups),
            "groups_all_fail": sum(group.passes == 0 for group in groups),
            "groups_mixed": sum(0 < group.passes < group.size for group in groups),
        }
    )


def _mismatch(expected: Sequence[tuple[int, int]], found: Sequence[tuple[int, int]]) -> int:
    return (Counter(expected) - Counter(found)).total() + (Counter(found) - Counter(expected)).total()


def _note(step: Step, round_: int) -> Metrics:
    notes = step.notes(round_)
    if round_ == 1:
        due = [rollout.place for rollout in step.rollouts if rollout.grade.mark is Mark.FAIL]
    else:
        due = [one.place for one in step.decisions(round_ - 1) if one.outcome not in (Outcome.ADMITTED, Outcome.BARRED)]
    return {
        "notes_written": len(notes),
        "notes_revised": sum(note.origin is Origin.REVISED for note in notes),
        "notes_retried": sum(note.origin is Origin.RETRY for note in notes),
        "notes_missing": _mismatch(due, [note.place for note in notes]),
        "tokens_note": sum(len(note.sample.ids) for note in notes if note.sample),
    }


def _screen(step: Step, round_: int) -> Metrics:
    screenings = step.screenings(round_)
    return {
        "notes_screened": len(screenings),
        "notes_clean": sum(one.verdict is Verdict.CLEAN for one in screenings),
        "notes_not_screened": sum(one.reason == NOT_SCREENED for one in screenings),
    }


def _replay(step: Step, round_: int) -> Metrics:
    replays = [replay for tries in step.replays(round_).values() for replay in tries]
    passed = sum(replay.grade.passed for replay in replays)
    return _graded(Stage.REPLAY, replays) | {"replays": len(replays), "replays_passed": passed}


def _admit(step: Step, round_: int) -> Metrics:
    decisions, replays = step.decisions(round_), step.replays(round_)
    outcomes = Counter(decision.outcome for decision in decisions)
    picked = [replays[one.place][one.picked] for one in decisions if one.picked is not None]
    counts: Metrics = {f"notes_{outcome}": outcomes[outcome] for outcome in Outcome}
    return counts | {
        "notes_rejected": len(decisions) - outcomes[Outcome.ADMITTED],
        "notes_undecided": _mismatch([note.place for note in step.notes(round_)], [one.place for one in decisions]),
        "picked_passed": sum(replay.grade.passed for replay in picked),
        "picked_mention_note": sum(bool(_MENTION.search(replay.sample.text)) for replay in picked),
    }


def _update(step: Step, config: Config) -> Metrics:
    update, clip = step.update, config.method.lift_clip
    teacher, student = [one.teacher for one in update.targets], [one.student for one in update.targets]
    weights = token_weights(teacher, student, clip)
    sampled = {rollout.place: rollout.sample.logprobs for rollout in step.rollouts}
    gaps = [
        a - b for one in update.scored if one.reference for a, b in zip(sampled[one.place], one.reference, strict=True)
    ]
    pulled = (
        any(one.advantage for one in update.scored) or any(gaps) or (config.method.distill_weight > 0 and any(weights))
    )
    moved = update.gradient_norm > 0 and update.step_l2 > 0
    changed = any(rollout.weights_sha256 != update.weights_before for rollout in step.rollouts)
    return {
        "updates": int(config.trains),
        "updates_idle": int(config.trains and not pulled),
        "updates_unmoved": int(config.trains and not moved),
        "updates_stalled": int(pulled and update.learning_rate != 0 and not moved),
        "updates_on_changed_weights": int(changed),
        "teacher_gradients": update.teacher_gradients,
        "distilled_tokens": len(weights),
        "positive_lift_tokens": sum(weight > 0 for weight in weights),
        "aux_loss_error": abs(update.loss_aux - aux_loss(teacher, student, clip)),
        "empty_aux_loss": 0.0 if update.targets else abs(update.loss_aux),
        "logprob_drift": max((abs(one.mean_logprob - fmean(sampled[one.place])) for one in update.scored), default=0.0),
        "loss": update.loss,
        "loss_grpo": update.loss_grpo,
        "loss_aux": update.loss_aux,
        "gradient_norm": update.gradient_norm,
        "parameter_delta_l2": update.delta_l2,
        "learning_rate": update.learning_rate or 0.0,
        "kl": math.fsum(gap * gap for gap in gaps) / (2 * len(gaps)) if gaps else 0.0,
    }


def measure(slot: Slot, step: Step, context: Context) -> Metrics:
    """`step` holds this slot's records and those before it."""
    match slot.stage:
        case Stage.PROBE:
            return probe_metrics(step.probes, context.config.method.lift_clip)
        case Stage.ROLLOUT:
            return _rollout(step)
        case Stage.NOTE:
            return _note(step, slot.round)
        case Stage.SCREEN:
            return _screen(step, slot.round)
        case Stage.REPLAY:
            return _replay(step, slot.round)
        case Stage.ADMIT:
            return _admit(step, slot.round)
        case Stage.UPDATE:
            return _update(step, context.config)
        case Stage.EVALUATE:
            baseline = context.baseline(slot.seed) if slot.step else step.evaluations
            held_out = evaluation_metrics(step.evaluations, baseline, context.problems, context.config)
            return _graded(Stage.EVALUATE, step.evaluations) | held_out


def note_counters() -> list[str]:
    """The metrics of a round's four stages. A run with no rounds reports them all as zero."""
    empty = Step({(stage, round_): [] for stage in Stage for round_ in (0, 1)})
    return [*_note(empty, 1), *_screen(empty, 1), *_replay(empty, 1), *_admit(empty, 1)]
