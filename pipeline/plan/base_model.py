"""Finding a base model, and naming it by digest."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rshd.receipts import digests
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.statements import Model
from rshd.stages.builtin import control

CONTROL = "builtin:control"

_INDEX = "model.safetensors.index.json"
# All that decides a model's outputs. Pickled weights and remote code are neither fetched nor loaded.
_FILES = (
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    _INDEX,
    "tokenizer*",
    "special_tokens_map.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
)
_ADAPTER = "adapter_config.json"


def _download(name: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=[*_FILES, _ADAPTER]))
    except Exception as error:  # The hub client raises its own errors, its HTTP library's and the system's.
        raise Refused(
            f"model.name: '{name}' is not a folder, and the hub does not serve it ({type(error).__name__}). "
            "Check the name and model.revision, your connection, and for a gated model `hf auth login`."
        ) from None


def _field(path: Path, key: str) -> Any:
    """A file that does not parse is refused where it is loaded."""
    with suppress(OSError, ValueError, AttributeError):
        return json.loads(path.read_bytes()).get(key)
    return None


def _refuse_other_weights(name: str, folder: Path) -> None:
    """transformers would read these too, and the model's digest would leave them out."""
    if (folder / _ADAPTER).exists():
        raise Refused(
            f"model.name: '{name}' holds a peft adapter ({_ADAPTER}). Name a folder with the base model alone; "
            "model.adapter=FOLDER starts from a peft adapter."
        )
    shards = _field(folder / _INDEX, "weight_map") if not (folder / "model.safetensors").is_file() else None
    named = [
        _field(folder / "config.json", "transformers_weights"),
        *(shards.values() if isinstance(shards, dict) else ()),
    ]
    own = {_INDEX, *(path.name for path in folder.glob("model*.safetensors"))}
    if others := [one for one in named if one is not None and str(one) not in own]:
        raise Refused(
            f"model.name: '{name}' takes weights from {others[0]!r}, which is not among its model*.safetensors files. "
            "Fetch the model again, or load it and save it with transformers."
        )


def locate(name: str, revision: str | None) -> Path:
    if name == CONTROL:
        return Path(control.__file__).resolve().parent / "model"
    folder = Path(name).expanduser()
    folder = folder if folder.is_dir() else _download(name, revision)
    _refuse_other_weights(name, folder)
    if not (folder / "config.json").is_file() or not any(folder.glob("model*.safetensors")):
        raise Refused(f"model.name: '{name}' needs a config.json and weights in model*.safetensors files")
    return folder


def identify(folder: Path) -> Model:
    files = {path.name: digests.of_file(path) for pattern in _FILES for path in folder.glob(pattern) if path.is_file()}
    return Model(sha256=digests.of_listing(files), revision=folder.name if folder.parent.name == "snapshots" else None)


def planned(config: Config, model: Model | None, folder: Path | None = None) -> Path | None:
    """The very model that a plan names, from `folder` if one is given. None for the diagnostic."""
    if model is None or config.model.name is None:
        return None
    if folder is None and config.model.name == CONTROL:
        # 0.1.0 built the control task's model in the user's cache, with other weights on each kind of machine.
        built = user_cache_path("rshd").glob("control-*")
        folder = next((one for one in built if identify(one).sha256 == model.sha256), None)
    folder = locate(str(folder or config.model.name), model.revision)
    if (found := identify(folder).sha256) != model.sha256:
        raise Refused(f"the model in {folder} is not the planned one: expected SHA-256 {model.sha256}, found {found}")
    return folder
