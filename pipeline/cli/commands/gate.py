"""`rshd gate`."""

from pathlib import Path
from typing import Annotated

import typer

from rshd.cli import terminal
from rshd.cli.arguments import AsJson, RunFolder
from rshd.receipts.store import refuse_inside_run


def gate(
    folder: RunFolder,
    criteria: Annotated[Path | None, typer.Option(help="By default acceptance.yaml, or the built-in one.")] = None,
    audit: Annotated[
        list[Path] | None, typer.Option(metavar="F", help="Your own `rshd audit --json` of one of the runs.")
    ] = None,
    level: Annotated[str | None, typer.Option(help="Require an audit at least this deep.")] = None,
    checkout: Annotated[
        Path | None,
        typer.Option(metavar="PARAMS", help="Require these settings, and the source and data at hand."),
    ] = None,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="RUN", help="Another arm, for criteria on a comparison.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML there.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a Markdown summary there.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hold a run to acceptance criteria. Exits 1 unless all of them hold."""
    from rshd.gate import evidence, judge, outcome

    files = {path: render for path, render in ((junit, outcome.as_junit), (markdown, outcome.as_markdown)) if path}
    for path in files:
        refuse_inside_run(path)
        # Should this call be refused, an earlier verdict must not stand in for it.
        if path.is_file():
            path.unlink()
    acceptance = judge.tightened(judge.read_criteria(criteria), level, checkout)
    result = judge.gate(folder, acceptance, [evidence.read_audit(one) for one in audit or ()], against or ())
    for path, render in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(result), encoding="utf-8")
    if as_json:
        checks = [vars(one) for one in result.results]
        terminal.say_json({"passed": result.passed, "checks": checks, "remarks": result.remarks})
    else:
        terminal.say(outcome.as_text(result))
    raise typer.Exit(0 if result.passed else 1)
