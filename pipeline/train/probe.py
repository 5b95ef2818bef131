"""Edge cases sent through the real stage code, so that a run's receipts show how that code treats them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, cast

import torch
from torch import Tensor

from rshd.schemas.config import Arm, Config
from rshd.schemas.records import (
    AdmissionProbe,
    Decision,
    Finish,
    Grade,
    LossProbe,
    Mark,
    Note,
    Origin,
    Outcome,
    Probes,
    Replay,
    Rollout,
    Sample,
    Screening,
    Verdict,
    WriterProbe,
)
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step
from rshd.stages.admit import admit
from rshd.stages.note import write_notes
from rshd.stages.policy.interface import Completion, Pair, Policy, Request, Share
from rshd.stages.policy.train.batch import loss_of
from rshd.stages.policy.train.objective import backward
from rshd.stages.screen import screen
from rshd.stages.tasks.interface import TRAIN, Task
from rshd.stages.update import batch_of

_GROUP, _REPLAYS = 8, 2
_PLAIN, _WITH_NOTE = (0,), (1,)
_STUDENT = -1.0


def _slot(stage: Stage, round_: int = 1) -> Slot:
    return Slot(seed=0, step=0, stage=stage, round=round_)


def _graded(prompt: tuple[int, ...], logprobs: tuple[float, ...], passed: bool) -> tuple[Sample, Grade]:
    sample = Sample(prompt_ids=prompt, ids=(1,) * len(logprobs), logprobs=logprobs, finish=Finish.STOP, text="1")
    return sample, Grade(mark=Mark.PASS if passed else Mark.FAIL, value=float(passed))


def _step(group_passes: int, replay_passes: int, note: str = "1", replay_logprobs: tuple[float, ...] = (0.0,)) -> Step:
    """One group, and a note on its last rollout that was screened clean and replayed."""
    rollouts = [
        Rollout(position=0, index=index, problem=0, weights_sha256="0" * 64, sample=sample, grade=grade)
        for index, (sample, grade) in enumerate(_graded(_PLAIN, (0.0,), one < group_passes) for one in range(_GROUP))
    ]
    last = _GROUP - 1
    replays = [
        Replay(position=0, index=last, replay=number, sample=sample, grade=grade)
        for number, (sample, grade) in enumerate(
            _graded(_WITH_NOTE, replay_logprobs, one < replay_passes) for one in range(_REPLAYS)
        )
    ]
    written = Note(position=0, index=last, origin=Origin.FRESH, sample=None, text=note, finish=Finish.STOP)
    clean = Screening(position=0, index=last, verdict=Verdict.CLEAN)
    return Step(
        {
            (Stage.ROLLOUT, 0): rollouts,
            (Stage.NOTE, 1): [written],
            (Stage.SCREEN, 1): [clean],
            (Stage.REPLAY, 1): replays,
        }
    )


def _decide(step: Step, outcome: Outcome) -> None:
    picked = 0 if outcome is Outcome.ADMITTED else None
    decision = Decision(position=0, index=_GROUP - 1, outcome=outcome, group_passes=0, picked=picked)
    step.records[Stage.ADMIT, 1] = [decision]


class _ChosenScores:
    """Stands in for a model, and gives the student's chosen log-probs."""

    def __init__(self, student: Sequence[float]) -> None:
        self.student_T = torch.tensor(student, dtype=torch.float64, requires_grad=True)

    def score(self, pairs: Sequence[Pair], share: Share) -> Iterator[dict[int, Tensor]]:
        if pairs:
            yield {0: self.student_T.clone()}


def _loss(name: str, lifts: Sequence[float], config: Config) -> LossProbe:
    """With no lifts, nothing is admitted. Lambda is 1, so the gradients are those of L_aux itself."""
    student = [_STUDENT - max(lift, 0.0) for lift in lifts]
    teacher = tuple(logprob + lift for logprob, lift in zip(student, lifts, strict=True))
    step, policy = _step(0, 0, replay_logprobs=teacher), _ChosenScores(student)
    _decide(step, Outcome.ADMITTED if lifts else Outcome.NO_GAIN)
    method = config.method.model_copy(update={"arm": Arm.RSHD, "rounds": 1, "distill_weight": 1.0, "beta": 0.0})
    batch = batch_of(step, config.model_copy(update={"method": method}), reference=lambda pairs: [])
    scores, gradient_T = list(backward(cast(Policy, policy), batch).values()), policy.student_T.grad
    return LossProbe(
        name=name,
        teacher=tuple(item.teacher for item in batch.distilled),
        student=tuple(score.logprobs for score in scores),
        loss_aux=loss_of(scores),
        teacher_gradient=tuple(one for score in scores for one in score.teacher_gradient or (0.0,) * len(lifts)),
        student_gradient=() if gradient_T is None else tuple(gradient_T.tolist()),
    )


def _admission(
    name: Literal["tie", "gain", "leak"], group_passes: int, replay_passes: int, task: Task, config: Config
) -> AdmissionProbe:
    note = f"The answer is {task.train[0].answer}" if name == "leak" else ""
    step = _step(group_passes, replay_passes, note)
    if name == "leak" and task.train[0].answer and not config.grading.screen:
        step.records[Stage.SCREEN, 1] = screen(_slot(Stage.SCREEN), step, task, config)
    elif name == "leak":
        # No note is known to leak here, so only what admission makes of that verdict is probed.
        step.records[Stage.SCREEN, 1] = [Screening(position=0, index=_GROUP - 1, verdict=Verdict.LEAKED)]
    return AdmissionProbe(
        name=name,
        note=note,
        group_size=_GROUP,
        group_passes=group_passes,
        replays=_REPLAYS,
        replay_passes=replay_passes,
        outcome=admit(_slot(Stage.ADMIT), step, Arm.RSHD)[0].outcome,
    )


class _Listener:
    """Stands in for a model, and keeps what it is asked."""

    def __init__(self) -> None:
        self.heard: list[Request] = []

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        self.heard += requests
        return [Completion((1,), (0.0,), Finish.STOP) for _ in requests]


def _writer(answer: str, task: Task, config: Config) -> WriterProbe:
    problem = task.train[0].model_copy(update={"answer": answer, "reference": [answer], "columns": {"answer": answer}})
    swapped = replace(task, problems={TRAIN: [problem]})
    config = config.model_copy(update={"method": config.method.model_copy(update={"arm": Arm.RSHD})})
    step, listener = _step(0, 0), _Listener()
    write_notes(_slot(Stage.NOTE), step, swapped, listener, config)
    for outcome in (Outcome.NO_GAIN, Outcome.LEAKED):
        _decide(step, outcome)
        write_notes(_slot(Stage.NOTE, 2), step, swapped, listener, config)
    heard = json.dumps([[request.prompt, request.key, request.max_tokens] for request in listener.heard])
    return WriterProbe(answer=answer, input_sha256=hashlib.sha256(heard.encode()).hexdigest())


def probe(task: Task, config: Config) -> Probes:
    clip, answer = config.method.lift_clip, task.train[0].answer
    return Probes(
        losses=(
            _loss("lift above the clip", [clip / 2, clip + 1], config),
            _loss("negative and zero lift", [clip / 4, -1.0, 0.0], config),
            _loss("nothing admitted", [], config),
        ),
        admissions=(
            _admission("tie", 0, 0, task, config),
            _admission("tie", _GROUP // 2, _REPLAYS // 2, task, config),
            _admission("gain", _GROUP // 2 - 1, _REPLAYS // 2, task, config),
            _admission("leak", 0, _REPLAYS, task, config),
        ),
        writers=(_writer(answer, task, config), _writer("8" if answer == "7" else "7", task, config)),
    )
