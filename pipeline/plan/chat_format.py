"""How a base model turns text into tokens, read from its folder."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from rshd.schemas.errors import Refused
from rshd.schemas.statements import ChatFormat
from rshd.stages.tasks.chat import CLOSE_THOUGHT, OPEN_THOUGHT, Chat

_LEAST_VOCABULARY = 8


def _stop_id(token: int | str, tokenizer: Tokenizer) -> int:
    ids = tokenizer.encode(token, add_special_tokens=False).ids if isinstance(token, str) else [token]
    if len(ids) != 1 or ids[0] >= tokenizer.get_vocab_size():
        raise Refused(f"sampling.stop_ids: {token!r} is not one token of this model")
    return int(ids[0])


def _turn_ends(chat: Chat) -> set[int]:
    """A base model often has a chat template whose closing token is not among its end tokens."""
    try:
        return {end} if (end := chat.turn_end()) is not None else set()
    except Refused:
        # The template cannot render a finished turn, so it closes none.
        return set()


def describe(folder: Path, more_stops: Sequence[int | str] = ()) -> tuple[bytes, ChatFormat]:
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
    added = backend.get_added_tokens_decoder().values()
    # Without its vocabulary file, transformers builds a tokenizer that drops all text.
    if len(backend.get_vocab().keys() - {token.content for token in added}) < _LEAST_VOCABULARY:
        raise Refused(f"model.name: the tokenizer in {folder} has no vocabulary; copy its tokenizer.json there")
    stop_ids = {_stop_id(token, backend) for token in more_stops}
    stop_ids |= {one for end in ends for one in (end if isinstance(end, list) else [end]) if one is not None}
    if not stop_ids:
        raise Refused(f"model.name: {folder} names no end token; set eos_token_id in its generation_config.json")
    backend.no_padding()
    backend.no_truncation()
    special = {name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    hidden = {token.content for token in added if token.special} - {OPEN_THOUGHT, CLOSE_THOUGHT}
    chat = ChatFormat(
        template=template, special_tokens=special, stop_ids=(), hidden_tokens=tuple(sorted(hidden)), context=context
    )
    source = backend.to_str().encode()
    stop_ids |= _turn_ends(Chat(source, chat))
    return source, chat.model_copy(update={"stop_ids": tuple(sorted(stop_ids))})
