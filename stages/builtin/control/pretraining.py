"""The recipe of the control task's base model, which ships in `model/`.

`python -m rshd.stages.builtin.control.pretraining FOLDER` makes its weights again, bit for bit on any machine.
"""

import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from transformers.utils import logging

from rshd.schemas.config import Config, ModelConfig, OptimizerConfig
from rshd.schemas.data import DataConfig, DataSource
from rshd.stages.builtin.control.corpus import Example, examples
from rshd.stages.policy.arithmetic.noise import initial_normal
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.train.trainer import Trainer

SEED = 0
STEPS = 1_000
BATCH = 32
WARMUP = 30
OPTIMIZER = OptimizerConfig(learning_rate=4e-3, betas=(0.9, 0.98), weight_decay=0.01)
CONTEXT = 96
# Large embeddings keep the cues apart in the last layer, so that learning about one leaves the others alone.
EMBEDDING_SCALE = 1.0
SHAPE: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.08,
    # Biases and short wavelengths let a head find a word by its place alone.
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


def _pair(tokenizer: Tokenizer, example: Example) -> Pair:
    texts = f"{USER} {example.prompt} {ASSISTANT} {example.opening}", f"{example.reply} {END}"
    return Pair(*(tuple(tokenizer.encode(text).ids) for text in texts))


@torch.no_grad()
def _untrained(config: LlamaConfig) -> Any:
    """Norms start at 1 and biases at 0, as transformers leaves them."""
    with torch.random.fork_rng(devices=[]):
        model = LlamaForCausalLM(config)
    for name, parameter in model.named_parameters():
        if parameter.dim() == 2:
            scale = EMBEDDING_SCALE if "embed_tokens" in name else config.initializer_range
            parameter.copy_(initial_normal(SEED, name, parameter.shape) * scale)
    return model


def _trained(folder: Path, pairs: Sequence[Pair], steps: int) -> dict[str, torch.Tensor]:
    settings = ModelConfig(name=str(folder), tuning="full", precision="bfloat16")
    policy = load_policy(Config(model=settings, data=DataConfig(train=DataSource(path="unused"))), folder, ())
    trainer = Trainer(policy, OPTIMIZER)
    for step in range(steps):
        batch = pairs[step * BATCH : (step + 1) * BATCH]
        weight = -1 / sum(len(pair.response) for pair in batch)
        for part in policy.score(batch):
            torch.autograd.backward(list(part.values()), [torch.full_like(one, weight) for one in part.values()])
        trainer.step(rate_share=min((step + 1) / WARMUP, 1, 2 * (1 - step / STEPS)))
    return policy.parameters


def build(folder: Path, steps: int = STEPS) -> None:
    """With fewer `steps`, the start of the recipe."""
    corpus = list(islice(examples(SEED), STEPS * BATCH))
    tokenizer = _tokenizer(corpus)
    tokens: dict[str, Any] = {"bos_token_id": None, "eos_token_id": SPECIAL.index(END)}
    config = LlamaConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=CONTEXT, **SHAPE, **tokens)
    logging.disable_progress_bar()
    model = _untrained(config)
    model.generation_config = GenerationConfig(**tokens)
    model.save_pretrained(folder)
    model.load_state_dict(_trained(folder, [_pair(tokenizer, one) for one in corpus[: steps * BATCH]], steps))
    model.save_pretrained(folder)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=END,
        pad_token=END,
        unk_token=UNKNOWN,
        chat_template=CHAT_TEMPLATE,
        model_max_length=CONTEXT,
    ).save_pretrained(folder)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
