"""`rshd grade` and `rshd screen`: a grader and the leak screen, each on its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from rshd.cli import terminal
from rshd.schemas.config import GradingConfig
from rshd.schemas.errors import Refused

Timeout = Annotated[float, typer.Option(help="CPU seconds allowed for one row.")]
Rows = Annotated[Path, typer.Argument(help="JSON Lines, JSON, CSV, TSV or Parquet.")]


def grade(
    file: Rows,
    grader: Annotated[str, typer.Option(help="auto, math, exact, choice or FILE.py:NAME.")] = "auto",
    threshold: Annotated[float, typer.Option(help="A reward of at least this much is correct.")] = 1.0,
    timeout: Timeout = 5.0,
) -> None:
    """Grade rows of problem, answer and response. Adds `correct`, `mark`, `reward` and `detail`."""
    from rshd.stages.tasks.data.cases import read_cases
    from rshd.stages.tasks.graders.grader import Grader, Response, resolve
    from rshd.stages.tasks.workers.pool import Workers

    config = _grading(threshold, timeout)
    cases = read_cases(file, "response")
    problems = [case.problem for case in cases]
    with Workers() as workers:
        judge = Grader(resolve(grader, problems), config, workers)
        judge.check(problems)
        grades = judge.grade([(case.problem, [Response(case.text)]) for case in cases])
    _print(
        case.row | {"correct": one.passed, "mark": one.mark, "reward": one.value, "detail": one.detail}
        for case, (one,) in zip(cases, grades, strict=True)
    )


def screen(file: Rows, timeout: Timeout = 5.0) -> None:
    """Screen rows of problem, answer and note. Prints them with `leaks`, `reason` and `span`."""
    from rshd.stages.tasks.data.cases import read_cases
    from rshd.stages.tasks.leaks.find import find_leak
    from rshd.stages.tasks.workers.pool import Workers

    config = _grading(1.0, timeout)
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


def _grading(threshold: float, timeout: float) -> GradingConfig:
    try:
        return GradingConfig(threshold=threshold, timeout=timeout)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refused(f"--{fault['loc'][0]}: {fault['msg']}") from error


def _print(documents: Iterable[dict[str, Any]]) -> None:
    for document in documents:
        terminal.say_json(document)
