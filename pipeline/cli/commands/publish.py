"""`rshd report` and `rshd export`."""

from pathlib import Path
from typing import Annotated

import typer

from rshd.cli import terminal
from rshd.cli.arguments import RunFolder
from rshd.receipts.run import Run


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="One or more run folders.")],
    out: Annotated[Path, typer.Option(metavar="F.html", help="A new file, or an earlier report.")],
    audits: Annotated[
        list[Path] | None,
        typer.Option("--audit", metavar="F", help="What `rshd audit --json` printed for one of the runs."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten no response, however large the file.")] = False,
) -> None:
    """Write one HTML page: verdict, curves, cost and every note. Exits 1 if it reports a failed check."""
    from rshd.report.page import write_report

    failed = write_report(folders, out, audits=audits or (), full=full)
    terminal.say(f"Report: {out} ({out.stat().st_size / 1e6:.1f} MB)")
    for line in failed:
        terminal.tell(line)
    raise typer.Exit(1 if failed else 0)


def export(
    folder: RunFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    seed: Annotated[int | None, typer.Option(help="Needed if the run has several.")] = None,
    step: Annotated[
        str | None, typer.Option(metavar="N|best", help="By default the last. `best` is by the held-out score.")
    ] = None,
    adapter: Annotated[bool, typer.Option("--adapter", help="The LoRA adapter alone, not merged.")] = False,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The base model, if not where the run found it.")
    ] = None,
) -> None:
    """Write a run's weights as a model folder that transformers loads."""
    from rshd.read import export as exporting

    exporting.export(Run(folder), out, seed=seed, step=step, adapter=adapter, model=model)
    terminal.say(f"{'Adapter' if adapter else 'Model'}: {out}")
