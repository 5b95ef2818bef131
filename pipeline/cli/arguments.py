"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON on stdout.")]
Preset = Annotated[str | None, typer.Option(help="diagnostic (the default), control, smol, standard or paper.")]
