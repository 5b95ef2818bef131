"""Grading and screening of text, each call in a worker process under a time bound."""

from collections.abc import Mapping, Sequence

from rshd.schemas.config import Config
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Leak
from rshd.stages.tasks.chat import final_text
from rshd.stages.tasks.graders.grader import Grader, Response, source_files
from rshd.stages.tasks.interface import Attempts, Unscreened
from rshd.stages.tasks.leaks.find import find_leak
from rshd.stages.tasks.workers.pool import Workers


class TextJudge:
    def __init__(self, graders: Mapping[str, str], config: Config, workers: Workers) -> None:
        """`graders` gives each data set's grader by name."""
        self._graders = {data: Grader(name, config.grading, workers) for data, name in graders.items()}
        self._thinking = config.model.thinking
        # A user's function may reward the thinking tags that its own prompt asks for.
        self._sees_all = {data for data, name in graders.items() if not self._thinking and source_files(name)}
        self._timeout = config.grading.timeout
        self._workers = workers

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        def shown(text: str) -> str:
            return text if data in self._sees_all else final_text(text, self._thinking)

        return self._graders[data].grade(
            [(problem, [Response(shown(one.text), one.ids) for one in samples]) for problem, samples in groups]
        )

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        results: list[Leak | Unscreened | None] = []
        for done in self._workers.map(find_leak, notes, self._timeout):
            if done.timed_out:
                results.append(Unscreened("the screen timed out"))
            else:
                results.append(Unscreened(f"the screen failed: {done.error}") if done.error else done.value)
        return results
