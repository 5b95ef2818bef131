"""`rshd data`, `rshd grade` and `rshd screen`: the task's parts, each on its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from rshd.cli import terminal
from rshd.schemas.config import DataSource, GradingConfig
from rshd.schemas.errors import Refused

SHOWN_PROBLEMS = 3
SHOWN_CHARACTERS = 400

Timeout = Annotated[float, typer.Option(help="CPU seconds allowed for one row.")]
ColumnName = Annotated[str | None, typer.Option(help="Recognised when unset.")]
Rows = Annotated[Path, typer.Argument(help="JSON Lines, JSON, CSV, TSV or Parquet.")]


def data(
    file: Annotated[str, typer.Argument(help="A data file, a data set folder or a hub name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every problem, as one JSON document.")] = False,
    subset: Annotated[str | None, typer.Option(help="A hub data set's configuration.")] = None,
    split: Annotated[str | None, typer.Option(help="A hub data set's split.")] = None,
    revision: Annotated[str | None, typer.Option(help="A hub data set's branch, tag or commit.")] = None,
    prompt_column: ColumnName = None,
    answer_column: ColumnName = None,
    options_column: ColumnName = None,
    limit: Annotated[int | None, typer.Option(min=1, max=2**31, help="Read the first rows only.")] = None,
) -> None:
    """Show how a data file is understood."""
    from rshd.stages.tasks.data.load import load
    from rshd.stages.tasks.graders.grader import resolve

    loaded = load(
        DataSource(
            path=file,
            subset=subset,
            split=split,
            revision=revision,
            prompt_column=prompt_column,
            answer_column=answer_column,
            options_column=options_column,
            limit=limit,
        )
    )
    grader = resolve("auto", loaded.problems)
    if as_json:
        problems = [problem.model_dump(exclude={"columns"}, exclude_defaults=True) for problem in loaded.problems]
        _print([{"layout": loaded.layout, "sha256": loaded.sha256, "grader": grader, "problems": problems}])
        return
    lines = [f"Problems: {len(loaded.problems):,}", f"Layout: {loaded.layout}", f"Grader: {grader}"]
    for number, problem in enumerate(loaded.problems[:SHOWN_PROBLEMS], 1):
        parts: list[tuple[str, str]] = [(turn.role, turn.content) for turn in problem.context]
        lines += ["", f"Problem {number}"]
        for label, text in [*parts, ("prompt", problem.prompt), ("answer", problem.answer)]:
            shown = text[:SHOWN_CHARACTERS] + " [...]" * (len(text) > SHOWN_CHARACTERS)
            lines += f"  {label}: {shown}".replace("\n", "\n    ").split("\n")
    terminal.say("\n".join(lines))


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
