"""Grading and screening of text, each call in a worker process under a time bound."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from rshd.schemas.config import Config
from rshd.schemas.graders import Graders
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Leak
from rshd.stages.tasks.graders.grader import Grader, Response, Setting
from rshd.stages.tasks.graders.user_function import UserFunction
from rshd.stages.tasks.interface import Attempts, Unscreened
from rshd.stages.tasks.leaks.find import find_leak
from rshd.stages.tasks.workers.pool import Done, Workers
from rshd.stages.tasks.workers.retry import Caller, kind_of

_MAX_REASON = 200


def _finding(note: str, done: Done[Leak | None] | Done[str | None]) -> Leak | Unscreened | None:
    if done.timed_out or done.error:
        return Unscreened(f"the screen failed: {kind_of(done.error)}" if done.error else "the screen timed out")
    return Leak(start=0, end=len(note), reason=done.value[:_MAX_REASON]) if isinstance(done.value, str) else done.value


class TextJudge:
    def __init__(self, graders: Mapping[str, Graders], config: Config, workers: Workers, setting: Setting) -> None:
        """`graders` has each data set's, by its name. A user's file is opened only once it is needed."""
        grading, setting = config.grading, replace(setting, thinking=config.model.thinking)
        screen = grading.screen and setting.copies.get(grading.screen, grading.screen)
        self._timeout, self._caller = (
            grading.timeout,
            Caller(f"screen {screen or '(built in)'}", workers, setting.checking),
        )
        self.grader = cache(lambda data: Grader(graders[data], grading, workers, setting))
        self.own_screen = cache(lambda: UserFunction(screen, self._caller, grading.timeout, True) if screen else None)

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        asked = [(problem, [Response(one.text, one.ids) for one in samples]) for problem, samples in groups]
        return self.grader(data).grade(asked)

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        if notes and (screen := self.own_screen()):
            return [_finding(note, done) for (_, note), done in zip(notes, screen.leaks(notes), strict=True)]
        answered = [(problem, note) for problem, note in notes if problem.answer]
        simplest = Problem(prompt="?", answer="1"), "Check."
        ended = iter(self._caller.map(find_leak, answered, [self._timeout] * len(answered), simplest))
        return [_finding(note, next(ended)) if problem.answer else None for problem, note in notes]
