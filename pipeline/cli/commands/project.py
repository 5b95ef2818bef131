"""`rshd init` and `rshd stage`."""

import shlex
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from rshd.audit.wording import describe
from rshd.cli import terminal
from rshd.cli.arguments import Preset
from rshd.cli.commands.verify import EXIT_CODES
from rshd.read import summary
from rshd.schemas.audit import Level
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.slots import STEP_STAGES, Stage


def _repro_line(folder: Path) -> str:
    """Stages call whichever `rshd` is on PATH, and this one is not if its environment was never activated."""
    own, found = sysconfig.get_path("scripts"), shutil.which("rshd")
    active = found and shutil.which("dvc") and Path(found).resolve() == Path(own, "rshd").resolve()
    path = "" if active else f'export PATH={shlex.quote(own)}:"$PATH" && '
    return f"{path}cd {shlex.quote(str(folder.absolute()))} && dvc repro"


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a project to change.")],
    preset: Preset = None,
    unroll: Annotated[
        int | None,
        typer.Option(min=0, max=9999, metavar="N", help="Steps with DVC stages of their own. By default up to 8."),
    ] = None,
    audit_level: Annotated[
        Level | None, typer.Option(help="By default updates for the diagnostic, otherwise rules.")
    ] = None,
    github: Annotated[bool, typer.Option("--github", help="Add a GitHub Actions workflow.")] = False,
) -> None:
    """Make a git and DVC project, ready for `dvc repro`."""
    from rshd.dvc import origin, places, scaffold

    if (folder / places.GRAPH).exists() and preset is None:
        written = scaffold.update(folder, unroll, audit_level, github)
        terminal.say(f"Wrote {' and '.join(str(folder / name) for name in written)}.")
    else:
        committed = scaffold.create(folder, preset or "diagnostic", unroll, audit_level, github)
        state = "and made its first commit" if committed else "whose new files are yours to commit"
        terminal.say(f"Wrote a project in {folder}, {state}. Next:\n  {_repro_line(folder)}")
    if github and not origin.own_requirement():
        terminal.say(
            f"Set RSHD_REQUIREMENT in {folder / places.WORKFLOW}: this rshd was not installed from a git "
            "server, so the workflow fails until it is told where to get one."
        )


def _audit(level: Level) -> None:
    from rshd.dvc.auditing import audit_stage

    try:
        report = audit_stage(level)
    except Damaged as error:
        terminal.tell(f"rshd: {error}")
        raise typer.Exit(1) from None
    terminal.say(describe(report))
    raise typer.Exit(EXIT_CODES[report.verdict])


def _train(name: str, step: int | None) -> None:
    from rshd.cli.progress import Progress
    from rshd.dvc import chain
    from rshd.train.failures import Interrupted

    whole: dict[str, Callable[[], None]] = {
        "plan": chain.plan,
        "finish": lambda: chain.finish(Progress),
        "seal": lambda: terminal.say(summary.describe(summary.facts(chain.seal()))),
    }
    try:
        if name in whole and step is None:
            whole[name]()
        elif name in STEP_STAGES and step is not None:
            chain.step_stage(Stage(name), step)
        else:
            raise Refused(f"expected check, plan, finish, seal or audit; or one of {', '.join(STEP_STAGES)} and a step")
    except Interrupted as stop:
        terminal.tell(f"rshd: {stop} Another `dvc repro` does so too.")
        raise typer.Exit(128 + stop.signal_number) from None


def stage(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A stage of dvc.yaml.")],
    step: Annotated[int | None, typer.Argument(min=1, metavar="[STEP]", help="For a step's stages.")] = None,
    level: Annotated[Level, typer.Option(help="For the audit stage.")] = Level.RULES,
) -> None:
    """Do one stage of a DVC project, for all seeds. `dvc repro` calls this."""
    from rshd.dvc.current import check

    if name == "check" and step is None:
        check()
    elif name == "audit" and step is None:
        _audit(level)
    else:
        _train(name, step)
