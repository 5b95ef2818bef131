"""A user's reward function or screen, as the process that trains or audits sees it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.tasks.data.cells import restored
from rshd.stages.tasks.graders import user_call
from rshd.stages.tasks.graders.sources import locate, source_files
from rshd.stages.tasks.graders.user_call import Form, Reward
from rshd.stages.tasks.graders.user_module import Target
from rshd.stages.tasks.workers.pool import Done
from rshd.stages.tasks.workers.retry import Caller

_CALLS = {Form.TRL: user_call.call_trl, Form.VERL: user_call.call_verl, Form.VERL_BATCH: user_call.call_verl_batch}
# Added to the time bound, for running the file itself.
_LOADING_SECONDS = 5


@dataclass(frozen=True)
class Response:
    text: str
    ids: tuple[int, ...] = ()


Groups = Sequence[tuple[Problem, Sequence[Response]]]


def _task(problem: Problem) -> user_call.GradedProblem:
    turns = [{"role": turn.role, "content": turn.content} for turn in problem.context]
    chat = any(
        isinstance(value, list) and any(isinstance(turn, dict) and "role" in turn for turn in value)
        for name, value in problem.columns.items()
        if name.casefold() in ("prompt", "messages") or problem.prompt not in problem.columns.values()
    )
    opening = [{"role": "assistant", "content": problem.prefill}] if problem.prefill else []
    messages = [*turns, {"role": "user", "content": problem.prompt}, *opening]
    answer = (problem.answer or None) if problem.reference is None else restored(problem.reference)
    return user_call.GradedProblem(
        problem.prompt, messages, chat or bool(turns or opening), answer, restored(problem.columns)
    )


class UserFunction:
    def __init__(self, name: str, caller: Caller, timeout: float, screens: bool = False) -> None:
        files = source_files(name)
        digest = hashlib.sha256(b"\0".join(file.read_bytes() for file in files))
        self._target = Target(tuple(files), locate(name)[1], digest.hexdigest())
        self._caller, self._timeout, self._screens = caller, timeout, screens

    def _describe(self, columns: list[str] | None) -> Form:
        call = self._target, self._screens, columns
        once = Caller(self._caller.name, self._caller.workers, checking=True)
        (done,) = once.map(user_call.describe, [call], [self._timeout + _LOADING_SECONDS], call)
        if not isinstance(done.value, Form):
            fault = done.value or f"loading it failed: {done.error or 'it did not finish'}"
            raise Refused(f"{self._caller.name}: {fault}")
        return done.value

    @cached_property
    def _form(self) -> Form:
        return self._describe(None)

    def check(self, problems: Sequence[Problem]) -> None:
        self._describe(list(dict.fromkeys(name for problem in problems for name in problem.columns)))

    def rewards(self, groups: Groups) -> list[Done[Reward]]:
        """One for each response. A call's time bound is in proportion to its number of responses."""
        if self._form is Form.VERL:
            groups = [(problem, [one]) for problem, responses in groups for one in responses]
        calls = [
            (self._target, _task(problem), [one.text for one in responses], [list(one.ids) for one in responses])
            for problem, responses in groups
            if responses
        ]
        if not calls:
            return []
        simplest = *calls[0][:2], [groups[0][0].answer or "0"], [[0]]
        ended = self._caller.map(_CALLS[self._form], calls, [self._timeout * len(call[2]) for call in calls], simplest)
        return [
            Done(done.value[number] if done.value else None, done.error, done.timed_out)
            for call, done in zip(calls, ended, strict=True)
            for number in range(len(call[2]))
        ]

    def leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Done[str | None]]:
        calls = [(self._target, _task(problem), note) for problem, note in notes]
        # Reading the form refuses a function that cannot be loaded.
        if not (calls and self._form):
            return []
        return self._caller.map(user_call.call_screen, calls, [self._timeout] * len(calls), (*calls[0][:2], "Check."))
