"""Checks 2.4 and 2.5: every response is graded again, and every note screened again.

A call that is said to have timed out gets a fraction of the run's limit, and must not end within it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import cast

from rshd.audit import checks
from rshd.audit.results import Results, Unchecked, expect, named
from rshd.audit.rules.task import AuditTask
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Problem
from rshd.schemas.records import Evaluation, Leak, Mark, Replay, Rollout, Verdict
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.screen import screen
from rshd.stages.tasks.interface import Attempts, Judge, Unscreened

Graded = Rollout | Replay | Evaluation


def _impatient(where: str) -> Unchecked:
    return Unchecked(f"{where}: no verdict here within the time allowed; raise --patience")


def _regrade(
    slot: Slot, data: str, groups: Sequence[tuple[Problem, Sequence[Graded]]], judge: Judge, results: Results
) -> None:
    attempts = [(problem, [one.sample for one in records]) for problem, records in groups]
    try:
        grades = chain.from_iterable(judge.grade(data, attempts) if groups else ())
    except Refused as error:
        # The auditor's copy of the grader does not load, perhaps for want of a library.
        results.skip(checks.GRADES, str(error), sum(len(records) for _, records in groups))
        return
    for record, grade in zip((one for _, records in groups for one in records), grades, strict=True):
        with results.must(checks.GRADES):
            where = named(slot, record)
            if grade.mark is Mark.TIMEOUT and record.grade.mark is not Mark.TIMEOUT:
                raise _impatient(where)
            if grade.mark is Mark.ERROR and record.grade.mark is not Mark.ERROR:
                raise Unchecked(f"{where}: the grader failed here, with {grade.detail}; mend that")
            expect(where, "grade", grade.mark, record.grade.mark)
            ours, theirs = grade.value, record.grade.value
            if ours and theirs and ours != theirs and math.isclose(ours, theirs, rel_tol=1e-10):
                raise Unchecked(f"{where}: the reward is {ours} here, not {theirs}; the grader may round differently")
            expect(where, "reward", ours, theirs)
            if results.has_our("graders"):
                expect(where, "items", grade.items, record.grade.items)
                expect(where, "the grader's error", grade.detail, record.grade.detail)


def check_grades(
    slot: Slot, step: Step, asked: Sequence[tuple[str, Sequence[Attempts]]], auditor: AuditTask, results: Results
) -> None:
    records = iter(cast(Sequence[Graded], step.records[slot.stage, slot.round]))
    for data, attempts in asked:
        # Each with its sample as the grader is shown it.
        groups = [
            (problem, [next(records).model_copy(update={"sample": one}) for one in samples])
            for problem, samples in attempts
        ]
        if data in auditor.lacking:
            results.skip(checks.GRADES, auditor.lacking[data], sum(len(group) for _, group in groups))
            continue
        for judge, late in ((auditor.task.judge, False), (auditor.hasty, True)):
            parts = (
                (problem, [one for one in group if (one.grade.mark is Mark.TIMEOUT) == late])
                for problem, group in groups
            )
            _regrade(slot, data, [part for part in parts if part[1]], judge, results)


@dataclass(frozen=True)
class _Screener:
    auditor: AuditTask
    late: Sequence[bool]

    def _leaks(self, notes: Sequence[tuple[Problem, str]], late: bool) -> Iterator[Leak | Unscreened | None]:
        chosen = [note for note, flag in zip(notes, self.late, strict=True) if flag == late]
        return iter((self.auditor.hasty if late else self.auditor.task.judge).find_leaks(chosen))

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        found = {late: self._leaks(notes, late) for late in (False, True)}
        return [next(found[late]) for late in self.late]


def check_screenings(slot: Slot, step: Step, auditor: AuditTask, config: Config, results: Results) -> None:
    recorded = step.screenings(slot.round)
    if auditor.unscreenable:
        results.skip(checks.SCREEN, auditor.unscreenable if recorded else "", len(recorded))
        return
    # A malformed note is called malformed whether or not the screen timed out on it.
    late = [one.verdict in (Verdict.UNSCREENED, Verdict.MALFORMED) for one in recorded]
    task = replace(auditor.task, judge=cast(Judge, _Screener(auditor, late)))
    for expected, found, hurried in zip(screen(slot, step, task, config), recorded, late, strict=True):
        with results.must(checks.SCREEN):
            where = named(slot, found)
            if expected.verdict is Verdict.UNSCREENED and not hurried:
                raise Unchecked(f"{where}: no verdict here, since {expected.reason}; mend that, or raise --patience")
            if expected.verdict is not found.verdict:
                reason = f" ({expected.reason})" if expected.reason else ""
                raise Damaged(f"{where}: verdict: expected {expected.verdict}{reason}, found {found.verdict}")
            expect(where, "span of the leak", expected.span, found.span)
            if results.has_our("screen") and expected.verdict is not Verdict.UNSCREENED:
                expect(where, "reason", expected.reason, found.reason)
