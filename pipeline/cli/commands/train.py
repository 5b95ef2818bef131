"""`rshd run` and `rshd resume`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from rshd.cli import terminal
from rshd.cli.arguments import AsJson, RunFolder
from rshd.read import summary
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused

Live = Annotated[Path | None, typer.Option(metavar="DIR", help="Also log each step's metrics there, with DVCLive.")]


def _finish(
    open_run: Callable[[], Run], token_budget: int | None, live: Path | None, as_json: bool, device: str | None = None
) -> None:
    from rshd.cli.progress import train_aloud
    from rshd.train.failures import Interrupted

    try:
        finished = train_aloud(open_run, token_budget, live, device)
    except Interrupted as stop:
        terminal.tell(f"rshd: {stop}")
        raise typer.Exit(128 + stop.signal_number) from None
    if finished:
        facts = summary.facts(finished)
        terminal.say_json(facts) if as_json else terminal.say(summary.describe(facts))


def run(
    params: Annotated[Path | None, typer.Argument(metavar="[PARAMS.yaml]", help="A file of settings.")] = None,
    preset: Annotated[str | None, typer.Option(help="diagnostic (the default), control, smol or paper.")] = None,
    seeds: Annotated[str | None, typer.Option(help="For example 42,43,44.")] = None,
    steps: Annotated[int | None, typer.Option(help="Updates per seed.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda.")] = None,
    set_: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. By default one in runs/.")] = None,
    plan_only: Annotated[
        bool, typer.Option("--plan-only", help="Stop after plan.json, to hand it over; `rshd resume` trains.")
    ] = False,
    live: Live = None,
    as_json: AsJson = False,
) -> None:
    """Train in a new run folder, and seal it."""
    from rshd.plan import planning, settings

    named = {"seeds": seeds, "steps": steps, "device": device}
    overrides = [*(set_ or []), *(f"{key}={value}" for key, value in named.items() if value is not None)]
    config = settings.load_config(params, preset, overrides)
    if plan_only:
        plan = str(planning.start(config, out).path / "plan.json")
        terminal.say_json({"plan": plan}) if as_json else terminal.say(plan)
        return
    _finish(lambda: planning.start(config, out), None, live, as_json)


def _interrupted(path: Path) -> Run:
    """An unfinished run whose finished part is whole."""
    from rshd.audit.files.integrity import refuse_damaged

    run = Run(path)
    if run.sealed:
        raise Refused(
            f"{path} is sealed and cannot be extended. To train further, start a run with `--set parent={path}`."
        )
    refuse_damaged(path)
    return run


def resume(
    folder: RunFolder,
    token_budget: Annotated[
        int | None, typer.Option(min=16, help="A lower budget, after running out of memory.")
    ] = None,
    device: Annotated[Literal["cpu", "cuda"] | None, typer.Option(help="By default the plan's.")] = None,
    live: Live = None,
    as_json: AsJson = False,
) -> None:
    """Finish an interrupted run, under its own plan and source."""
    _finish(lambda: _interrupted(folder), token_budget, live, as_json, device)
