"""Each family's forward and backward pass against that of transformers, both in bfloat16.

    python benchmarks/speed/families.py [FAMILY ...] [--tuning full] [--decode]

A model has random weights and the widths of the named checkpoint, but few layers, few experts and a small vocabulary.
A problem is 8 responses of 112 tokens after a prompt of 97. transformers takes them as a batch, and rshd computes
the prompt once. "Per token" leaves that saving out. On a CPU, times are CPU seconds.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import torch
from measures import seconds
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

from rshd.read.text import table
from rshd.schemas.config import Config
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.pretrained import trainable_model

PROMPT, RESPONSE, GROUP, VOCABULARY = 97, 112, 8, 4096
SLIDING = {"layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0] * 48,
    "long_factor": [2.0] * 48,
}
DELTA = {"layer_types": ["linear_attention"] * 3 + ["full_attention"], "head_dim": 256, "linear_num_value_heads": 16}


def sized(kind: str, layers: int, width: int, inner: int, heads: int, key_heads: int, **others) -> dict:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": VOCABULARY}
    return {"model_type": kind, "num_attention_heads": heads, "num_key_value_heads": key_heads, **sizes, **others}


# A mixture has fewer experts than its checkpoint, and each gets the same share of the tokens.
MODELS = {
    "Qwen3-0.6B": sized("qwen3", 2, 1024, 3072, 16, 8, head_dim=128),
    "Phi-4-mini": sized("phi3", 1, 3072, 8192, 24, 8, rope_parameters=LONGROPE, max_position_embeddings=131072),
    "OLMo-3-7B": sized("olmo3", 1, 4096, 11008, 32, 32),
    "Ministral-3-3B": sized("ministral3", 1, 3072, 9216, 32, 8, head_dim=128),
    "Gemma-3-4B": sized("gemma3_text", 1, 2560, 10240, 8, 4, head_dim=256),
    "Gemma-4-E2B": sized("gemma4_text", 2, 1536, 6144, 8, 1, **SLIDING, vocab_size_per_layer_input=VOCABULARY),
    "Qwen3-30B-A3B": sized(
        "qwen3_moe", 1, 2048, 6144, 32, 4, head_dim=128, num_experts=32, num_experts_per_tok=2, norm_topk_prob=True
    ),
    "Granite-3.1-1B-A400M": sized("granitemoe", 2, 1024, 512, 16, 8, num_local_experts=32, num_experts_per_tok=8),
    "LFM2-350M": sized("lfm2", 3, 1024, 6656, 16, 8, full_attn_idxs=[2]),
    "Qwen3.5-0.8B": sized("qwen3_5_text", 4, 1024, 3584, 8, 2, **DELTA),
}  # fmt: skip


def fastest(work, device: str) -> float:
    """After calls that compile, and that check what was compiled."""

    def once() -> float:
        started, wall = time.process_time(), seconds(work)
        return wall if device == "cuda" else time.process_time() - started

    return min(once() for _ in range(5))


def ours(config: Config, folder: Path, pairs: list[Pair], decode: bool) -> float:
    policy = load_policy(config, folder, ())
    policy.reset(0)

    def train() -> None:
        for batch in policy.score(pairs):
            torch.cat(list(batch.values())).mean().backward()

    requests = [Request(pair.prompt, key, RESPONSE) for key, pair in enumerate(pairs)]
    return fastest((lambda: policy.sample(requests)) if decode else train, config.device)


def theirs(config: Config, folder: Path, pairs: list[Pair], decode: bool) -> float:
    model = trainable_model(config, folder, torch.bfloat16, torch.bfloat16).to(config.device)
    tokens = torch.tensor([pair.prompt + pair.response for pair in pairs], device=config.device)

    def train() -> None:
        for group in tokens.split(GROUP):
            logits = model(group[:, :-1], use_cache=False, logits_to_keep=RESPONSE).logits.float()
            logits.log_softmax(2).gather(2, group[:, PROMPT:, None]).mean().backward()

    if not decode:
        return fastest(train, config.device)
    model = model.merge_and_unload() if config.model.tuning == "lora" else model
    lengths = {"min_new_tokens": RESPONSE, "max_new_tokens": RESPONSE}
    return fastest(lambda: model.generate(tokens[:, :PROMPT], do_sample=True, top_k=0, **lengths), config.device)


def measure(name: str, folder: Path, options: argparse.Namespace) -> list[str]:
    logging.disable_progress_bar()
    torch.manual_seed(0)
    shape = AutoConfig.for_model(**MODELS[name], pad_token_id=0, bos_token_id=1, eos_token_id=2)
    AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(folder)
    model = {"name": str(folder), "tuning": options.tuning}
    config, rng = Config(device=options.device, model=model, data={"train": "unused"}), random.Random(0)
    prompts = [tuple(rng.choices(range(3, VOCABULARY), k=PROMPT)) for _ in range(options.problems)]
    pairs = [Pair(one, tuple(rng.choices(range(3, VOCABULARY), k=RESPONSE))) for one in prompts for _ in range(GROUP)]
    plain, exact = (side(config, folder, pairs, options.decode) for side in (theirs, ours))
    saving = GROUP * (PROMPT - 1 + RESPONSE) / (PROMPT - 1 + GROUP * RESPONSE)
    per_token = "-" if options.decode else f"{exact / plain * saving:.2f}"
    return [name, f"{plain:.2f}", f"{exact:.2f}", f"{exact / plain:.2f}", per_token]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tuning", default="lora")
    parser.add_argument("--problems", type=int, default=1)
    parser.add_argument("--decode", action="store_true", help="time sampling instead, against `generate`")
    options, rows = parser.parse_args(), []
    for name in options.families:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(name, Path(folder), options))
    print(table(["widths of", "transformers, s", "rshd, s", "ratio", "per token"], rows))


if __name__ == "__main__":
    main()
