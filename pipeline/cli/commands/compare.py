"""`rshd compare`."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from rshd.cli import terminal
from rshd.cli.arguments import AsJson
from rshd.metrics.scoring import describe_scoring, scoring
from rshd.read.text import table
from rshd.receipts.run import Run

if TYPE_CHECKING:
    from rshd.compare.comparison import Comparison, Contrast


def _row(found: "Contrast") -> list[str]:
    interval = "-" if found.low is None else f"{found.low:+.3f} to {found.high:+.3f}"
    return [f"{found.arm} - {found.baseline}", f"{found.difference:+.3f}", interval, found.verdict]


def _describe(found: "Comparison", settings: dict[str, str]) -> str:
    metrics = list(found.arms[0].values)
    arms = [
        [
            one.arm,
            "-".join(map(str, sorted({min(one.steps), max(one.steps)}))),
            f"{one.tokens:,}",
            *(f"{fmean(one.values[metric]):.3f}" for metric in metrics),
        ]
        for one in found.arms
    ]
    tables = [
        table(
            [metric, "difference", "95% interval", "verdict"],
            [_row(one) for one in found.contrasts if one.metric == metric],
        )
        for metric in metrics
    ]
    heading = f"Paired by seed: {', '.join(map(str, found.arms[0].seeds))}"
    summary = table(["arm", "steps", "tokens", *metrics], arms)
    if found.tuned:
        rows = [[key, *(str(values[one.arm]) for one in found.arms)] for key, values in found.tuned.items()]
        tables.append(
            table(["allowed to differ", *(one.arm for one in found.arms)], rows)
            + "\nA difference between arms may come from these settings, unless each arm had the same search."
        )
    remarks = [
        *describe_scoring(settings),
        *found.remarks,
        "Only the runs' files were checked; `rshd audit` does more.",
    ]
    return "\n\n".join([heading, summary, *tables, "\n".join(remarks)])


def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Sealed runs of two or more arms.")],
    metric: Annotated[
        str | None, typer.Option(help="A per-seed metric. By default each held-out set's final pass rate.")
    ] = None,
    may_differ: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="A setting or section, such as optimizer, that was tuned for each arm."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say how far arms differ, with 95% intervals over seeds, and how many tokens each generated."""
    from rshd.compare import comparison

    runs = [Run(folder) for folder in folders]
    found, settings = comparison.compare(runs, metric, may_differ or ()), scoring(runs[0].config)
    if as_json:
        terminal.say_json(asdict(found) | {"metrics": found.metrics, "scoring": settings})
    else:
        terminal.say(_describe(found, settings))
