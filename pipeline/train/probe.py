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
from rshd.stages.policy.interface import Completion, Pair, Policy, Request
from rshd.stages.policy.train.objective import backward
from rshd.stages.screen import screen
from rshd.stages.tasks.interface import TRAIN, Task
from rshd.stages.update import batch_of

_GROUP, _REPLAYS = 8, 2
_PLAIN, _WITH_NOTE = (0,), (1,)
_STUDENT = -1.0


def _slot(stage: Stage, round_: int = 1) -> Slot:
    return Slot(seed=0, step=0, stage=stage, round=round_)


def _graded(prompt: tuple[int, ...], length: int, passed: bool) -> tuple[Sample, Grade]:
    sample = Sample(prompt_ids=prompt, ids=(1,) * length, logprobs=(0.0,) * length, finish=Finish.STOP, text="1")
    return sample, Grade(mark=Mark.PASS if passed else Mark.FAIL, value=float(passed))


def _step(group_passes: int, replay_passes: int, note: str = "1", length: int = 1) -> Step:
    """One group, and a note on its last rollout that was screened clean and replayed."""
    rollouts = [
        Rollout(position=0, index=index, problem=0, weights_sha256="0" * 64, sample=sample, grade=grade)
        for index, (sample, grade) in enumerate(_graded(_PLAIN, 1, one < group_passes) for one in range(_GROUP))
    ]
    last = _GROUP - 1
    replays = [
        Replay(position=0, index=last, replay=number, sample=sample, grade=grade)
        for number, (sample, grade) in enumerate(
            _graded(_WITH_NOTE, length, one < replay_passes) for one in range(_REPLAYS)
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
    """Stands in for a model, and gives the log-probs chosen for each prompt."""

    def __init__(self, lifts: Sequence[float]) -> None:
        student_T = torch.tensor([_STUDENT - max(lift, 0.0) for lift in lifts], dtype=torch.float64)
        teacher_T = student_T + torch.tensor(lifts, dtype=torch.float64)
        self.leaves: dict[tuple[int, ...], Tensor] = {
            _PLAIN: student_T.requires_grad_(),
            _WITH_NOTE: teacher_T.requires_grad_(),
        }

    def score(self, pairs: Sequence[Pair]) -> Iterator[dict[int, Tensor]]:
        yield {number: self.leaves[pair.prompt].clone() for number, pair in enumerate(pairs)}

    def gradient(self, prompt: tuple[int, ...]) -> tuple[float, ...]:
        leaf = self.leaves[prompt]
        return tuple((torch.zeros_like(leaf) if leaf.grad is None else leaf.grad).tolist())


def _loss(name: str, lifts: Sequence[float], config: Config) -> LossProbe:
    """With no lifts, nothing is admitted. Lambda is 1, so the gradients are those of L_aux itself."""
    step, policy = _step(0, 0, length=len(lifts)), _ChosenScores(lifts)
    _decide(step, Outcome.ADMITTED if lifts else Outcome.NO_GAIN)
    method = config.method.model_copy(update={"arm": Arm.RSHD, "rounds": 1, "distill_weight": 1.0})
    scores = backward(cast(Policy, policy), batch_of(step, method))
    return LossProbe(
        name=name,
        teacher=tuple(map(tuple, scores.teacher)),
        student=tuple(map(tuple, scores.student)),
        loss_aux=scores.loss_aux,
        teacher_gradient=policy.gradient(_WITH_NOTE),
        student_gradient=policy.gradient(_PLAIN),
    )


def _admission(
    name: Literal["tie", "gain", "leak"], group_passes: int, replay_passes: int, task: Task, config: Config
) -> AdmissionProbe:
    note = f"The answer is {task.train[0].answer}" if name == "leak" else ""
    step = _step(group_passes, replay_passes, note)
    if name == "leak":
        step.records[Stage.SCREEN, 1] = screen(_slot(Stage.SCREEN), step, task, config)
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
    problem = task.train[0].model_copy(update={"answer": answer, "columns": {"answer": answer}})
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
