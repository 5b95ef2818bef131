"""`rshd audit` and `rshd sign`."""

from pathlib import Path
from typing import Annotated

import typer

from rshd.audit.options import AuditOptions
from rshd.cli import terminal
from rshd.cli.arguments import AsJson, RunFolder
from rshd.receipts.run import Run
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.audit import Level
from rshd.schemas.errors import Refused

EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 3}


def audit(
    folder: RunFolder,
    level: Annotated[Level, typer.Option(help="Each level includes those before it.")] = Level.RULES,
    repo: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="A clone. By default the one you are in."),
    ] = None,
    data: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Your copy of a data set.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="DIR", help="The base model: a folder, or a hub name to download.")
    ] = None,
    grader: Annotated[
        list[str] | None, typer.Option(metavar="FILE.py:NAME", help="Your copy of a grader or screen. It is run.")
    ] = None,
    signature: Annotated[Path | None, typer.Option(metavar="F", help="What `rshd sign` wrote.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="PUBLIC", help="The author's public key.")] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="F", help="The plan.json or params file that you held before the run.")
    ] = None,
    parent: Annotated[
        list[Path] | None, typer.Option(metavar="RUN", help="The run that it started from; then each earlier ancestor.")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Use the model on N random steps only.")] = None,
    step: Annotated[list[int] | None, typer.Option(metavar="N", help="Use the model on this step only.")] = None,
    patience: Annotated[float, typer.Option(help="CPU seconds for grading one response.")] = 60.0,
    token_budget: Annotated[int | None, typer.Option(min=16, help="Bounds memory, and changes no result.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda. By default the run's, if at hand.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that a run happened as it claims. Exits 1 if it did not, and 3 if something must be supplied."""
    from rshd.audit import levels, wording

    options = AuditOptions(
        repo=repo or Path.cwd(),
        data=tuple(data or ()),
        model=model,
        graders=tuple(grader or ()),
        signature=signature,
        key=key,
        plan=plan,
        parent=parent[0] if parent else None,
        ancestors=tuple(parent or ())[1:],
        sample=sample,
        steps=tuple(step or ()),
        patience=patience,
        token_budget=token_budget,
        device=device,
    )
    report = levels.audit(folder, level, options)
    terminal.say_json(report.model_dump(mode="json")) if as_json else terminal.say(wording.describe(report))
    raise typer.Exit(EXIT_CODES[report.verdict])


def sign(
    folder: RunFolder,
    key: Annotated[
        Path, typer.Option(metavar="PRIVATE", help="From `openssl genpkey -algorithm ed25519 -out key.pem`.")
    ],
    out: Annotated[Path, typer.Option(metavar="F", help="A new file outside the run.")],
) -> None:
    """Sign a run's seal, in a DSSE envelope."""
    from rshd.audit.files.integrity import refuse_damaged
    from rshd.receipts import layout, signing

    refuse_inside_run(out)
    refuse_damaged(folder)
    run = Run(folder)
    if not run.sealed:
        raise Refused(f"{folder} is unfinished, so there is no seal to sign; finish it with `rshd resume`")
    envelope = signing.sign(run.read(layout.SEAL), key)
    if out.exists() and out.read_bytes() != envelope:
        raise Refused(f"{out} exists and is not this signature; choose a new file")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(envelope)
    terminal.tell(f"Signed seal {run.seal_sha256} in {out}")
