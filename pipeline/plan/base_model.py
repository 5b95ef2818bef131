"""Finding a base model, naming it by digest, and reading how it turns text into tokens."""

from pathlib import Path

from platformdirs import user_cache_path

from rshd.receipts import digests
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.statements import ChatFormat, Model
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


def describe(folder: Path) -> tuple[bytes, ChatFormat]:
    """The tokenizer exactly as transformers would use it. Of the generation config, only stop ids are taken."""
    from transformers import AutoConfig, AutoTokenizer, GenerationConfig

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        backend = tokenizer.backend_tokenizer
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        ends = [tokenizer.eos_token_id, getattr(config, "eos_token_id", None)]
        if (folder / "generation_config.json").is_file():
            ends.append(GenerationConfig.from_pretrained(folder).eos_token_id)
        template = tokenizer.get_chat_template() if tokenizer.chat_template else None
        context = config.max_position_embeddings
    except Exception as error:  # Transformers raises many types for a folder that it cannot read.
        raise Refused(f"model.name: cannot read the tokenizer or config in {folder}: {error}") from None
    stop_ids = {one for end in ends for one in (end if isinstance(end, list) else [end]) if one is not None}
    if not stop_ids:
        raise Refused(f"model.name: {folder} names no end token; set eos_token_id in its generation_config.json")
    backend.no_padding()
    backend.no_truncation()
    special = {name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    chat = ChatFormat(template=template, special_tokens=special, stop_ids=tuple(sorted(stop_ids)), context=context)
    return backend.to_str().encode(), chat
