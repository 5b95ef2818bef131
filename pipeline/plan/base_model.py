"""Finding a base model, and naming it by digest."""

from pathlib import Path

from platformdirs import user_cache_path

from rshd.receipts import digests
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.statements import Model
from rshd.stages.builtin import control

CONTROL = "builtin:control"

# All that decides a model's outputs. Pickled weights and remote code are neither fetched nor loaded.
_FILES = (
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
)


def _download(name: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub client raises its own errors, its HTTP library's and the system's.
        raise Refused(
            f"model.name: '{name}' is not a folder, and the hub does not serve it ({type(error).__name__}). "
            "Check the name and model.revision, your connection, and for a gated model `hf auth login`."
        ) from None


def locate(name: str, revision: str | None) -> Path:
    if name == CONTROL:
        return Path(control.__file__).resolve().parent / "model"
    folder = Path(name).expanduser()
    folder = folder if folder.is_dir() else _download(name, revision)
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
