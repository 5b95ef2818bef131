"""`rshd data`."""

from typing import Annotated

import typer

from rshd.cli import terminal
from rshd.schemas.data import DataSource

SHOWN_PROBLEMS = 3
SHOWN_CHARACTERS = 400

ColumnName = Annotated[str | None, typer.Option(help="Recognised when unset.")]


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
        terminal.say_json({"layout": loaded.layout, "sha256": loaded.sha256, "grader": grader, "problems": problems})
        return
    lines = [f"Problems: {len(loaded.problems):,}", f"Layout: {loaded.layout}", f"Grader: {grader}"]
    for number, problem in enumerate(loaded.problems[:SHOWN_PROBLEMS], 1):
        parts: list[tuple[str, str]] = [(turn.role, turn.content) for turn in problem.context]
        lines += ["", f"Problem {number}"]
        for label, text in [*parts, ("prompt", problem.prompt), ("answer", problem.answer)]:
            shown = text[:SHOWN_CHARACTERS] + " [...]" * (len(text) > SHOWN_CHARACTERS)
            lines += f"  {label}: {shown}".replace("\n", "\n    ").split("\n")
    terminal.say("\n".join(lines))
