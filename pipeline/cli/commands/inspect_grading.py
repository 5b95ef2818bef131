"""`rshd grade` and `rshd screen`: a grader and the leak screen, each on its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rshd.cli import terminal
from rshd.schemas.config import GradingConfig
from rshd.schemas.graders import GraderItem
from rshd.schemas.records import Mark

Timeout = Annotated[float, typer.Option(help="CPU seconds allowed for one row.")]
Rows = Annotated[Path, typer.Argument(help="JSON Lines, JSON, CSV, TSV or Parquet.")]


def grade(
    file: Rows,
    grader: Annotated[
        list[str] | None, typer.Option(help="auto, math, exact, choice or FILE.py:NAME; each adds an item.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="A reward of at least this much is correct.")] = None,
    pass_by: Annotated[str | None, typer.Option(help="The item that decides what is correct.")] = None,
    timeout: Timeout = 5.0,
) -> None:
    """Grade rows of problem, answer and response. Adds `correct`, `mark`, `reward`, `items` and `detail`."""
    from rshd.stages.tasks.data.cases import read_cases
    from rshd.stages.tasks.graders.grader import Grader, Response, Setting, resolve
    from rshd.stages.tasks.workers.pool import Workers

    config = _grading(threshold=threshold, timeout=timeout, pass_by=pass_by)
    cases = read_cases(file, "response")
    problems = [case.problem for case in cases]
    with Workers() as workers:
        judge = Grader(
            resolve(tuple(GraderItem(name=one) for one in grader or ["auto"]), problems),
            config,
            workers,
            Setting(checking=True),
        )
        judge.check(problems)
        grades = judge.grade([(case.problem, [Response(case.text)]) for case in cases])
    _print(
        case.row
        | {
            "correct": None if one.mark is Mark.UNDECIDED else one.passed,
            "mark": one.mark,
            "reward": one.value,
            "items": one.items,
            "detail": one.detail,
        }
        for case, (one,) in zip(cases, grades, strict=True)
    )


def screen(file: Rows, timeout: Timeout = 5.0) -> None:
    """Screen rows of problem, answer and note. Prints them with `leaks`, `reason` and `span`."""
    from rshd.stages.tasks.data.cases import read_cases
    from rshd.stages.tasks.leaks.find import find_leak
    from rshd.stages.tasks.workers.pool import Workers

    config = _grading(timeout=timeout)
    with Workers().start() as workers:
        cases = read_cases(file, "note")
        ended = workers.map(find_leak, [(case.problem, case.text) for case in cases], config.timeout)
    rows = []
    for case, done in zip(cases, ended, strict=True):
        leak = done.value
        reason, span = (leak.reason, [leak.start, leak.end]) if leak else (None, None)
        if done.timed_out or done.error:
            reason = "timeout" if done.timed_out else f"error: {done.error}"
        rows.append(case.row | {"leaks": reason is not None, "reason": reason, "span": span})
    _print(rows)


def _grading(**values: Any) -> GradingConfig:
    from rshd.plan.settings import validate

    return validate(GradingConfig, values, "the command line")


def _print(documents: Iterable[dict[str, Any]]) -> None:
    for document in documents:
        terminal.say_json(document)
