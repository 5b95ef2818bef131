"""Responses in, grades out, for the built-in graders and the user's own."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from rshd.schemas.config import GradingConfig
from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN, Graders
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Mark
from rshd.stages.tasks.data.cells import restored
from rshd.stages.tasks.graders import built_in, user_call
from rshd.stages.tasks.graders.sources import locate, source_files
from rshd.stages.tasks.graders.user_module import Target
from rshd.stages.tasks.workers.pool import Done, Workers

__all__ = ["Grader", "Response", "resolve", "source_files"]

# What differs between two runs of the same code: addresses, paths, times and other long numbers.
_UNSTABLE = re.compile(r"0x[0-9a-f]+|(?<![\w/])(?:/[^\s/'\":,)]+)+/?|\d[\d:.-]*[:.-]\d+|[0-9a-f-]{16,}|\d{4,}")
_MAX_DETAIL = 200


@dataclass(frozen=True)
class Response:
    text: str
    ids: tuple[int, ...] = ()


Groups = Sequence[tuple[Problem, Sequence[Response]]]


def resolve(graders: Graders, problems: Sequence[Problem]) -> Graders:
    """With a built-in grader in place of `auto`."""
    if not isinstance(graders, str):
        return tuple(item.model_copy(update={"name": resolve(item.name, problems)}) for item in graders)
    if graders == "auto":
        return built_in.suited_to(problems)
    if graders not in BUILT_IN:
        locate(graders)
    return graders


class Grader:
    def __init__(self, name: str, config: GradingConfig, workers: Workers) -> None:
        self.name, self._config, self._workers = name, config, workers
        self._target = None if name in BUILT_IN else _target(name)

    def check(self, problems: Sequence[Problem]) -> None:
        """Refuse now what would otherwise fail every response."""
        if self._target:
            self._describe(list(dict.fromkeys(name for problem in problems for name in problem.columns)))
            return
        if not 0 < self._config.threshold <= 1:
            raise Refused(
                f"grading.threshold is {self._config.threshold}, but the {self.name} grader gives 0 or 1, "
                "so every response would get the same mark; set it to 1"
            )
        for row, problem in enumerate(problems, 1):
            if fault := built_in.fault(self.name, problem):
                raise Refused(f"row {row}: {fault}")

    def grade(self, groups: Groups) -> list[list[Grade]]:
        flat = iter(self._by_user(self._target, groups) if self._target else self._built_in(groups))
        return [list(islice(flat, len(responses))) for _, responses in groups]

    def _built_in(self, groups: Groups) -> list[Grade]:
        verdicts = [
            (p.answer, built_in.quick_verdict(self.name, p, r.text)) for p, responses in groups for r in responses
        ]
        hard = list(dict.fromkeys(pair for pair in verdicts if isinstance(pair[1], tuple)))
        ended = dict(zip(hard, self._workers.map(built_in.full_verdict, hard, self._config.timeout), strict=True))
        grades = {False: self._graded(0.0), True: self._graded(1.0)}
        late = {pair: _broken(done) or grades[bool(done.value)] for pair, done in ended.items()}
        return [grades[v] if isinstance(v, bool) else late[answer, v] for answer, v in verdicts]

    def _by_user(self, target: Target, groups: Groups) -> list[Grade]:
        if not self._batched:
            calls = [(target, _task(p), r.text) for p, responses in groups for r in responses]
            ended = self._workers.map(user_call.call_verl, calls, self._config.timeout)
            return [grade for done in ended for grade in self._rewarded(done, 1)]
        grades: dict[int, list[Grade]] = {}
        # A group's time is in proportion to its own size, whatever it is graded with.
        for size in {len(responses) for _, responses in groups} - {0}:
            alike = {
                index: (target, _task(problem), [r.text for r in responses], [list(r.ids) for r in responses])
                for index, (problem, responses) in enumerate(groups)
                if len(responses) == size
            }
            ended = self._workers.map(user_call.call_trl, list(alike.values()), self._config.timeout * size)
            grades |= {index: self._rewarded(done, size) for index, done in zip(alike, ended, strict=True)}
        return [grade for index in sorted(grades) for grade in grades[index]]

    @cached_property
    def _batched(self) -> bool:
        return self._describe(None)

    def _describe(self, columns: list[str] | None) -> bool:
        (done,) = self._workers.map(user_call.describe, [(self._target, columns)], self._config.timeout + 5)
        batched, fault = done.value or (False, f"loading it failed: {done.error or 'it did not finish'}")
        if fault:
            raise Refused(f"grader {self.name}: {fault}")
        return batched

    def _rewarded(self, done: Done[list[user_call.Reward]], size: int) -> list[Grade]:
        broken = _broken(done)
        return [broken] * size if broken else [self._graded(reward) for reward in done.value or ()]

    def _graded(self, reward: user_call.Reward) -> Grade:
        if isinstance(reward, str):
            return Grade(mark=Mark.ERROR, detail=reward)
        return Grade(mark=Mark.PASS if reward >= self._config.threshold else Mark.FAIL, value=reward)


def _broken(done: Done[Any]) -> Grade | None:
    if done.timed_out:
        return Grade(mark=Mark.TIMEOUT, detail="the grader ran out of time")
    if done.error is None:
        return None
    line = done.error.partition("\n")[0][: 5 * _MAX_DETAIL].encode(errors="replace").decode()
    return Grade(mark=Mark.ERROR, detail=_UNSTABLE.sub("_", line)[:_MAX_DETAIL])


def _target(name: str) -> Target:
    files = source_files(name)
    digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files))
    return Target(tuple(files), locate(name)[1], digest.hexdigest())


def _task(problem: Problem) -> user_call.Task:
    turns = [{"role": turn.role, "content": turn.content} for turn in problem.context]
    chat = any(
        isinstance(value, list) and any(isinstance(turn, dict) and "role" in turn for turn in value)
        for name, value in problem.columns.items()
        if name.casefold() in ("prompt", "messages") or problem.prompt not in problem.columns.values()
    )
    messages = [*turns, {"role": "user", "content": problem.prompt}]
    return user_call.Task(messages, chat or bool(turns), problem.answer, restored(problem.columns))
