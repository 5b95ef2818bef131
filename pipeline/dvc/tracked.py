"""Files from `dvc add`, in the temporary folder of `dvc exp run --temp`.

DVC checks out only what a stage lists as a dependency, and which files a run needs is known from its settings alone.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rshd.plan import planning
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused


def _paths(value: Any) -> Iterator[Path]:
    """Every text among the settings, as far as it can be a path: up to a wildcard or a function's name."""
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _paths(inner)
    elif isinstance(value, str) and value and "\n" not in value:
        yield Path(re.sub(r"[^/]*[*?].*|(?<=\.py):\w+$", "", value))


def check_out(config: Config) -> None:
    if planning.workspace() == Path.cwd().resolve():
        return
    named = set(_paths(config.model_dump()))
    outputs = {file: file.with_suffix("") for file in Path().rglob("?*.dvc") if file.is_file()}
    missing = [
        f"./{file}"
        for file, output in outputs.items()
        if not output.exists() and any(one.is_relative_to(output) or output.is_relative_to(one) for one in named)
    ]
    if missing:
        done = subprocess.run(["dvc", "checkout", *missing], capture_output=True, text=True, check=False)
        if done.returncode:
            raise Refused(f"DVC cannot check out {', '.join(missing)}; run `dvc pull` first. {done.stderr.strip()}")
