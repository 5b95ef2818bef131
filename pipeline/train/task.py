"""A task, put together from what a run holds. Nothing here imports torch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.graders import Graders
from rshd.schemas.problem import Problem
from rshd.schemas.statements import Plan
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.interface import Judge, Prompter
from rshd.stages.tasks.workers.pool import Workers


class Withheld(Sequence[Problem]):
    """Stands in for the problems that an author left out of a shared copy."""

    _PROBLEM = Problem(prompt="(withheld)", answer="")

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        if row >= self._count:
            raise IndexError(row)
        return self._PROBLEM


def stored_problems(run: Run) -> dict[str, Sequence[Problem]]:
    return {
        name: Withheld(origin.problems) if layout.problems(name) in run.withheld else run.problems(name)
        for name, origin in run.plan.data.items()
    }


def stored_prompter(run: Run) -> Prompter:
    from rshd.stages.tasks.chat import Chat
    from rshd.stages.tasks.prompts import TextPrompter

    if run.config.task == "diagnostic":
        return diagnostic.TokenPrompter()
    return TextPrompter(Chat(run.input(layout.TOKENIZER), run.chat_format), run.config)


def planned_graders(plan: Plan) -> dict[str, Graders]:
    """These may name files of the run's author. An audit must put the auditor's own copies in their place."""
    return {name: origin.grader for name, origin in plan.data.items()}


@contextmanager
def judging(config: Config, graders: Mapping[str, Graders], copies: Mapping[str, str] | None = None) -> Iterator[Judge]:
    from rshd.stages.tasks.graders.grader import Setting
    from rshd.stages.tasks.judge import TextJudge

    if config.task == "diagnostic":
        yield diagnostic.TokenJudge()
        return
    with Workers() as workers:
        yield TextJudge(graders, config, workers, Setting(copies or {}))
