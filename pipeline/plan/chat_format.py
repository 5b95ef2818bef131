"""How a base model turns text into tokens, read from its folder."""

from pathlib import Path

from rshd.schemas.errors import Refused
from rshd.schemas.statements import ChatFormat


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
