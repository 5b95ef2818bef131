"""`rshd run`, `rshd pilot` and `rshd resume`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rshd.cli import terminal
from rshd.cli.arguments import AsJson, Preset, RunFolder
from rshd.read import pilot_wording, summary
from rshd.read.pilot import findings
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused

Params = Annotated[Path | None, typer.Argument(metavar="[PARAMS.yaml]", help="A file of settings.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder. By default one in runs/.")]
Live = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also log each step's metrics there; by default with DVCLive.")
]
Log = Annotated[list[str] | None, typer.Option(help="dvclive, tensorboard or wandb. By default in live/.")]


def _finish(open_run: Callable[[], Run], live: Path | None, log: list[str] | None, as_json: bool, **how: Any) -> None:
    from rshd.cli.progress import Logging, train_aloud
    from rshd.train.failures import Interrupted
    from rshd.train.loggers import Logger
    from rshd.train.runner import RunOptions

    if unknown := set(log or ()) - set(Logger):
        raise Refused(f"--log: expected one of {', '.join(Logger)}, found {min(unknown)}")
    try:
        finished = train_aloud(open_run, RunOptions(**how), Logging(live, list(map(Logger, log or ()))))
    except Interrupted as stop:
        terminal.tell(f"rshd: {stop}")
        raise typer.Exit(128 + stop.signal_number) from None
    if finished and not finished.config.trains:
        found = findings(finished)
        terminal.say_json(pilot_wording.as_data(found)) if as_json else terminal.say(pilot_wording.describe(found))
    elif finished:
        facts = summary.facts(finished)
        terminal.say_json(facts) if as_json else terminal.say(summary.describe(facts))


def run(
    params: Params = None,
    preset: Preset = None,
    seeds: Annotated[str | None, typer.Option(help="For example 42,43,44.")] = None,
    steps: Annotated[int | None, typer.Option(help="Updates per seed.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda.")] = None,
    set_: Set = None,
    out: Out = None,
    plan_only: Annotated[
        bool, typer.Option("--plan-only", help="Stop after plan.json, to hand it over; `rshd resume` trains.")
    ] = False,
    live: Live = None,
    log: Log = None,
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
    _finish(lambda: planning.start(config, out), live, log, as_json)


def pilot(
    params: Params = None, preset: Preset = None, set_: Set = None, out: Out = None, as_json: AsJson = False
) -> None:
    """Test whether notes help this model on this data, and project what training would cost. Changes no weight."""
    from rshd.plan import planning, settings
    from rshd.plan.pilot import pilot_of

    config = pilot_of(settings.load_config(params, preset, set_ or []))
    _finish(lambda: planning.start(config, out), None, None, as_json)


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
    grader: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py", help="Your copy of the run's grader, if it lies elsewhere.")
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="The base model, if it lies elsewhere.")] = None,
    live: Live = None,
    log: Log = None,
    as_json: AsJson = False,
) -> None:
    """Finish an interrupted run, under its own plan and source."""
    _finish(
        lambda: _interrupted(folder),
        live,
        log,
        as_json,
        token_budget=token_budget,
        device=device,
        graders=grader or (),
        model=model,
    )
