"""The list of commands. Each imports the trainer, the auditor or the graders only when it runs, since they are slow."""

import typer

from rshd.cli.commands import compare, gate, inspect_data, inspect_grading, inspect_run, project, publish, train, verify


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Reinforcement-learning training that a stranger can verify.",
        epilog="Exit codes: 0 done or passed; 1 a check failed; 2 refused or bad input; 3 audit incomplete.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (
        project.init,
        project.stage,
        train.pilot,
        train.run,
        train.resume,
        inspect_run.show,
        inspect_run.notes,
        inspect_run.diff,
        compare.compare,
        verify.audit,
        verify.sign,
        gate.gate,
        publish.report,
        publish.export,
        inspect_data.data,
        inspect_grading.grade,
        inspect_grading.screen,
    ):
        app.command()(command)
    return app
