"""A task, put together from what a run holds. Nothing here imports torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.problem import Problem
from rshd.schemas.statements import Plan
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.interface import Judge, Prompter
from rshd.stages.tasks.workers.pool import Workers


def stored_problems(run: Run) -> dict[str, list[Problem]]:
    return {name: run.problems(name) for name in run.plan.data}


def stored_prompter(run: Run) -> Prompter:
    from rshd.stages.tasks.chat import Chat
    from rshd.stages.tasks.prompts import TextPrompter

    if run.config.task == "diagnostic":
        return diagnostic.TokenPrompter()
    return TextPrompter(Chat(run.input(layout.TOKENIZER), run.chat_format), run.config)


def planned_graders(plan: Plan) -> dict[str, str]:
    """These may name files of the run's author. An audit must put the auditor's own copies in their place."""
    return {name: origin.grader for name, origin in plan.data.items()}


@contextmanager
def judging(config: Config, graders: Mapping[str, str]) -> Iterator[Judge]:
    from rshd.stages.tasks.judge import TextJudge

    if config.task == "diagnostic":
        yield diagnostic.TokenJudge()
        return
    with Workers() as workers:
        yield TextJudge(graders, config, workers)
