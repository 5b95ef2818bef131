"""`rshd show`, `rshd notes` and `rshd diff`."""

from dataclasses import asdict
from typing import Annotated

import typer

from rshd.cli import terminal
from rshd.cli.arguments import AsJson, RunFolder
from rshd.read import pilot_wording, summary
from rshd.read.notes import describe, read_notes
from rshd.read.pilot import findings
from rshd.receipts.run import Run


def show(
    folder: RunFolder,
    everything: Annotated[bool, typer.Option("--all", help="Every metric, not just the main ones.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what a run claims: its commit, digests and each seed's metrics."""
    run = Run(folder)
    facts, pilot = summary.facts(run), findings(run) if run.sealed and not run.config.trains else None
    if as_json:
        terminal.say_json(facts | {"pilot": pilot and pilot_wording.as_data(pilot)})
    else:
        terminal.say(summary.describe(facts, everything) + (f"\n\n{pilot_wording.describe(pilot)}" if pilot else ""))


def notes(
    folder: RunFolder,
    outcome: Annotated[
        str | None, typer.Option(help="admitted, rejected (all others), no_gain, leaked, malformed, ...")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a run's notes, each with its outcome and the reason."""
    for note in read_notes(Run(folder), outcome):
        terminal.say_json(vars(note)) if as_json else terminal.say(describe(note))


def diff(first: RunFolder, second: RunFolder, as_json: AsJson = False) -> None:
    """Say what differs in two runs' plans, and which record differs first. Exits 1 if their content differs."""
    from rshd.read.diff import compare_runs, describe_difference

    found = compare_runs(Run(first), Run(second))
    terminal.say_json(asdict(found)) if as_json else terminal.say(describe_difference(found))
    raise typer.Exit(0 if found.same_content else 1)
