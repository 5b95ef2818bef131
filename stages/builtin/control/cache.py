"""The control task's base model, built once into the user's cache. Finding it there does not import torch."""

import shutil
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from rshd.schemas.errors import Refused

# Names the recipe. Another recipe needs another name, or the cache would serve the old weights.
_RECIPE = "5e200cbf72698e1b"
_FILES = (
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
)


def cache_folder() -> Path:
    return user_cache_path("rshd") / f"control-{_RECIPE}"


def _whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _FILES)


def _install(built: Path, folder: Path) -> None:
    """Of two processes that build at once, the first one's copy stays."""
    if folder.exists() and not _whole(folder):
        shutil.rmtree(folder)
    try:
        built.rename(folder)
    except OSError:
        if not _whole(folder):
            raise


def base_model() -> Path:
    folder = cache_folder()
    try:
        if not _whole(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".building-") as scratch:
                print(f"Building the control task's base model, once, in {folder}", file=sys.stderr, flush=True)
                from rshd.stages.builtin.control.pretraining import build

                build(Path(scratch, "model"))
                _install(Path(scratch, "model"), folder)
    except OSError as error:
        raise Refused(
            f"cannot keep the control task's base model in {folder}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write."
        ) from None
    return folder
