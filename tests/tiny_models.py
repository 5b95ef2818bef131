"""Tiny random language models, saved as transformers folders."""

import copy
import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
    PreTrainedTokenizerFast,
)
from transformers.utils import logging

SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
PAD, START, END = 256, 257, 258
VOCABULARY = 259
CONTEXT = 2048
END_PROBABILITY = 0.14

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

_COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_GROUPED = {**_COMMON, "intermediate_size": 64, "num_key_value_heads": 2}
_SLIDING = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA = {**_GROUPED, "head_dim": 16}
_GEMMA4 = {**_GEMMA, **_SLIDING, "global_head_dim": 32, "final_logit_softcapping": 12.0}
_KEYS_ARE_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "use_bidirectional_attention": "vision"}
_YARN = {"rope_type": "yarn", "factor": CONTEXT / 8, "original_max_position_embeddings": 8}
_LONG_QUERIES = {"rope_theta": 1e4, "llama_4_scaling_beta": 0.1, "mscale": 1.0, "mscale_all_dim": 1.0}
_ONE_LAYER = {"num_hidden_layers": 1}
_MIXTURE = {**_GROUPED, "num_experts": 4, "num_experts_per_tok": 3, "moe_intermediate_size": 16}
_SHARED_EXPERT = {"shared_expert_intermediate_size": 24}
_DELTA_RULE = {
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 8,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [1, 1, 1],
    },
}
SHAPES = {
    "llama": _GROUPED,
    "qwen2": {**_GROUPED, **_SLIDING, "use_sliding_window": True},
    "qwen3": {**_GROUPED, "head_dim": 16, "tie_word_embeddings": True},
    "gemma": _GEMMA,
    "gemma2": {
        **_GEMMA,
        **_SLIDING,
        "query_pre_attn_scalar": 8,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 12.0,
    },
    "gemma3_text": {**_GEMMA, **_SLIDING, "query_pre_attn_scalar": 8},
    "gpt2": {**_COMMON, "scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {**_COMMON, "intermediate_size": 64},
    "granite": {**_GROUPED, "logits_scaling": 1.5, "attention_multiplier": 0.2, "residual_multiplier": 0.7},
    "mistral": {**_GROUPED, "sliding_window": 6},
    "olmo2": _GROUPED,
    "phi3": {**_GROUPED, "sliding_window": 6, "original_max_position_embeddings": CONTEXT},
    "smollm3": {**_GROUPED, "no_rope_layer_interval": 2},
    "olmo3": {**_GROUPED, **_SLIDING, "rope_scaling": _YARN},
    "mistral3": {**_GROUPED, "model_type": "ministral3", "head_dim": 16, "rope_parameters": _YARN | _LONG_QUERIES},
    "gemma3": {
        **_GEMMA,
        **_SLIDING,
        "query_pre_attn_scalar": 8,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gemma4": {
        **_GEMMA4,
        "num_hidden_layers": 5,
        "layer_types": ["sliding_attention", "full_attention", *["sliding_attention"] * 2, "full_attention"],
        "num_kv_shared_layers": 3,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": VOCABULARY,
    },
    "gemma4_unified": {**_GEMMA4, **_KEYS_ARE_VALUES},
    "gemma4_text": {
        **_GEMMA4,
        **_KEYS_ARE_VALUES,
        "hidden_size_per_layer_input": 0,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 3,
        "moe_intermediate_size": 16,
    },
    "qwen3_moe": {**_MIXTURE, "head_dim": 16, "norm_topk_prob": True, "mlp_only_layers": [0]},
    "qwen2_moe": {**_MIXTURE, **_SLIDING, **_SHARED_EXPERT, "use_sliding_window": True, "mlp_only_layers": [0]},
    "mixtral": {**_GROUPED, **_ONE_LAYER, "num_local_experts": 4, "sliding_window": 6},
    "olmoe": {**_GROUPED, **_ONE_LAYER, "num_experts": 4, "num_experts_per_tok": 2},
    "granitemoe": {**_GROUPED, **_ONE_LAYER, "num_local_experts": 4, "logits_scaling": 1.5},
    "lfm2": {**_GROUPED, "full_attn_idxs": [1], "block_multiple_of": 8, "conv_bias": True},
    "lfm2_moe": {
        **_MIXTURE,
        "layer_types": ["conv", "full_attention"],
        "num_dense_layers": 1,
        "routed_scaling_factor": 1.5,
    },
    "qwen3_5": {**_GROUPED, **_DELTA_RULE},
    "qwen3_5_moe": {**_MIXTURE, **_SHARED_EXPERT, **_DELTA_RULE},
}
_TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
_QWEN_TOWER = {"hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1, "out_hidden_size": 32}
# These tokens stand for an image, a video and a sound.
_PLACEHOLDERS = {"image_token_id": 20, "video_token_id": 132, "audio_token_id": 207}
# Of multimodal models, whose entry above is their `text_config`.
OUTER = {
    "mistral3": {"vision_config": _TOWER | {"head_dim": 8, "image_size": 28}},
    "gemma3": {"vision_config": _TOWER | {"image_size": 32, "vision_use_head": False}, "mm_tokens_per_image": 4},
    "gemma4": _PLACEHOLDERS | {"vision_config": _TOWER | {"num_key_value_heads": 1, "position_embedding_size": 4}},
    "gemma4_unified": _PLACEHOLDERS | {"audio_config": {"audio_embed_dim": 8}},
    "qwen3_5": {"vision_config": _QWEN_TOWER | {"num_position_embeddings": 4}},
    "qwen3_5_moe": {"vision_config": _QWEN_TOWER | {"num_position_embeddings": 4}},
}


def build_tokenizer(folder: Path) -> None:
    """One token per byte, so it encodes any text."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(SPECIAL))
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=SPECIAL[0],
        eos_token=SPECIAL[2],
        chat_template=CHAT_TEMPLATE,
        model_max_length=CONTEXT,
    ).save_pretrained(folder)


@torch.no_grad()
def _favour_the_end(model) -> None:
    """Give every hidden state a common direction, and point the end token's output weights along it."""
    embedding = model.get_input_embeddings().weight
    embedding += 2 * embedding[0].clone()
    hidden = model.base_model(torch.randint(256, (4, 64))).last_hidden_state[:, 16:].flatten(0, 1)
    mean = hidden.mean(0)
    head = model.get_output_embeddings().weight
    rest = (hidden @ head[:END].T).logsumexp(1).mean()
    head[END] = mean / mean.square().sum() * (rest + torch.tensor(END_PROBABILITY).logit())


@torch.no_grad()
def _vary_constants(model) -> None:
    """transformers starts these at values that would hide a mistake: 0, 1, or a state that forgets at once."""
    for name, tensor in model.state_dict().items():
        if name.endswith(("layer_scalar", "per_expert_scale", "expert_bias", "conv.conv.bias")):
            tensor += torch.arange(1, len(tensor) + 1) % 3 / 8
        elif name.endswith("A_log"):
            tensor.copy_(torch.linspace(-5, 1, len(tensor)))


def build_model(folder: Path, architecture: str = "llama", seed: int = 0, **settings) -> Path:
    """Responses usually stop within 20 tokens. `settings` override those of the model's config."""
    logging.disable_progress_bar()
    tokens = {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
    shape = {"vocab_size": VOCABULARY, "max_position_embeddings": CONTEXT, "initializer_range": 0.15}
    text, multimodal = copy.deepcopy({**SHAPES[architecture], **shape, **tokens, **settings}), architecture in OUTER
    config = AutoConfig.for_model(architecture, **{"text_config": text, **OUTER[architecture]} if multimodal else text)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = (AutoModelForImageTextToText if multimodal else AutoModelForCausalLM).from_config(config).eval()
        _vary_constants(model)
        _favour_the_end(model)
    model.generation_config = GenerationConfig(**tokens)
    model.save_pretrained(folder)
    build_tokenizer(folder)
    return folder


def build_phi4_mini(folder: Path, context: int = 40) -> Path:
    """With the keys of its published config. `context` is the original one."""
    build_model(folder, "phi3", num_attention_heads=2, tie_word_embeddings=True)
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    factors = {"short_factor": [1.0, 1.0, 1.1, 1.2, 1.3, 1.5], "long_factor": [1.0, 1.5, 3.0, 7.0, 20.0, 40.0]}
    config |= {"partial_rotary_factor": 0.75, "rope_theta": 100.0, "rope_scaling": {"type": "longrope"} | factors}
    (folder / "config.json").write_text(json.dumps(config | {"original_max_position_embeddings": context}))
    return folder
