"""`rshd data`."""

import json
from typing import Annotated

import typer

from rshd.cli import terminal
from rshd.schemas.data import DataSource

SHOWN_PROBLEMS = 3
SHOWN_CHARACTERS = 400

ColumnName = Annotated[str | None, typer.Option(help="Recognised when unset.")]


def data(
    file: Annotated[str, typer.Argument(help="A data file, a pattern, a folder or a hub name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every problem, as one JSON document.")] = False,
    subset: Annotated[str | None, typer.Option(help="A hub data set's configuration.")] = None,
    split: Annotated[str | None, typer.Option(help="A hub data set's split.")] = None,
    revision: Annotated[str | None, typer.Option(help="A hub data set's branch, tag or commit.")] = None,
    prompt_column: ColumnName = None,
    answer_column: ColumnName = None,
    options_column: ColumnName = None,
    limit: Annotated[int | None, typer.Option(min=1, max=2**31, help="Read the first rows only.")] = None,
    encoding: ColumnName = None,
    grader: Annotated[list[str] | None, typer.Option(help="The grader that the data is for. Repeatable.")] = None,
    others: Annotated[list[str] | None, typer.Option("--set", help="Any other source setting, as KEY=VALUE.")] = None,
) -> None:
    """Show how a data file is understood, as a training set."""
    from rshd.plan import data_sets, settings
    from rshd.schemas.graders import items_of
    from rshd.stages.tasks.data.load import load
    from rshd.stages.tasks.graders.grader import resolve

    # Any preset's training source can take the assignments, which are then read as `rshd run` reads them.
    assigned = settings.load_config(None, "control", [f"data.train.{one}" for one in others or ()]).sources["train"]
    options = {"path": file, "subset": subset, "split": split, "revision": revision, "limit": limit, "grader": grader}
    options |= {"prompt_column": prompt_column, "answer_column": answer_column, "options_column": options_column}
    given = {key: value for key, value in (options | {"encoding": encoding}).items() if value is not None}
    source = settings.validate(DataSource, assigned.model_dump() | given, "settings")
    loaded = load(source, data_sets.needs_of(source, source.grader or "auto", training=True))
    resolved = ", ".join(item.name for item in items_of(resolve(source.grader or "auto", loaded.problems)))
    if as_json:
        problems = [problem.model_dump(exclude={"columns"}, exclude_defaults=True) for problem in loaded.problems]
        read = {"layout": loaded.layout, "sha256": loaded.sha256, "commit": loaded.commit, "grader": resolved}
        set_aside = [row.model_dump() for row in loaded.set_aside]
        terminal.say_json(read | {"columns": loaded.columns, "set_aside": set_aside, "problems": problems})
        if set_aside:
            terminal.tell("\n".join(data_sets.account(loaded)))
        return
    lines = [f"Problems: {len(loaded.problems):,}", f"Layout: {loaded.layout}", f"Grader: {resolved}"]
    lines += data_sets.account(loaded)
    for number, problem in enumerate(loaded.problems[:SHOWN_PROBLEMS], 1):
        parts: list[tuple[str, str]] = [(turn.role, turn.content) for turn in problem.context]
        parts += [("prompt", problem.prompt), ("prefill", problem.prefill), ("answer", problem.answer)]
        parts += [("reference", json.dumps(problem.reference, ensure_ascii=False))] * (problem.reference is not None)
        lines += ["", f"Problem {number}"]
        for label, text in parts:
            shown = text[:SHOWN_CHARACTERS] + " [...]" * (len(text) > SHOWN_CHARACTERS)
            lines += f"  {label}: {shown}".replace("\n", "\n    ").split("\n") * bool(text)
    terminal.say("\n".join(lines))
