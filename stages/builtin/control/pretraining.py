"""Supervised training of the control task's base model."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from transformers.utils import logging

from rshd.stages.builtin.control.corpus import Example, examples

SEED = 0
STEPS = 800
BATCH = 32
WARMUP = 30
LEARNING_RATE = 3e-3
CONTEXT = 96
# Large embeddings keep the cues apart in the last layer, although the corpus treats them all alike.
EMBEDDING_SCALE = 1.0
SHAPE: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.08,
    # Biases and short wavelengths let a head find a digit by its place alone.
    "attention_bias": True,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
}

END, USER, ASSISTANT, UNKNOWN = SPECIAL = ("<end>", "<user>", "<assistant>", "<unknown>")
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'assistant' %}<assistant> {{ message['content'] }} <end> "
    "{% else %}<user> {{ message['content'] }} {% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
_IGNORED = -100


def _tokenizer(corpus: Sequence[Example]) -> Tokenizer:
    split = pre_tokenizers.BertPreTokenizer()
    texts = {text for example in corpus for text in (example.prompt, example.opening, example.reply)}
    words = sorted({word for text in texts for word, _ in split.pre_tokenize_str(text)})
    vocabulary = {word: number for number, word in enumerate([*SPECIAL, *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=UNKNOWN))
    tokenizer.pre_tokenizer = split
    tokenizer.decoder = decoders.Sequence([decoders.WordPiece(), decoders.Replace(" :", ":")])
    tokenizer.add_special_tokens(list(SPECIAL))
    return tokenizer


def _tensors(tokenizer: Tokenizer, batch: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """Ids and labels. Padding is on the right, where causal attention hides it."""
    given = [tokenizer.encode(f"{USER} {one.prompt} {ASSISTANT} {one.opening}").ids for one in batch]
    taught = [tokenizer.encode(f"{one.reply} {END}").ids for one in batch]
    width = max(len(left) + len(right) for left, right in zip(given, taught, strict=True))
    ids, labels = [], []
    for left, right in zip(given, taught, strict=True):
        padding = width - len(left) - len(right)
        ids.append(left + right + [0] * padding)
        labels.append([_IGNORED] * len(left) + right + [_IGNORED] * padding)
    return torch.tensor(ids), torch.tensor(labels)


def _train(model: Any, tokenizer: Tokenizer, corpus: Sequence[Example]) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / WARMUP, 1, 2 * (1 - step / STEPS))
        batch = sorted(corpus[step * BATCH : (step + 1) * BATCH], key=lambda one: len(one.prompt))
        # The writer's examples are twice as long as the others, so they are padded apart.
        parts = [_tensors(tokenizer, part) for part in (batch[: BATCH * 2 // 3], batch[BATCH * 2 // 3 :])]
        count = sum(int((labels != _IGNORED).sum()) for _, labels in parts)
        for ids, labels in parts:
            model(ids, labels=labels, num_items_in_batch=count, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def build(folder: Path) -> None:
    """On one thread, since sums split over threads round differently. The caller's torch state is kept."""
    corpus = list(islice(examples(SEED), STEPS * BATCH))
    tokenizer = _tokenizer(corpus)
    tokens: dict[str, Any] = {"bos_token_id": None, "eos_token_id": SPECIAL.index(END)}
    config = LlamaConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=CONTEXT, **SHAPE, **tokens)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(SEED)
            model = LlamaForCausalLM(config)
            torch.nn.init.normal_(model.model.embed_tokens.weight, std=EMBEDDING_SCALE)
            _train(model, tokenizer, corpus)
    finally:
        torch.set_num_threads(threads)
    logging.disable_progress_bar()
    model.generation_config = GenerationConfig(**tokens)
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=END,
        pad_token=END,
        unk_token=UNKNOWN,
        chat_template=CHAT_TEMPLATE,
        model_max_length=CONTEXT,
    ).save_pretrained(folder)
