"""The engine alone: decoding against the memory floor, and `examine` against one plain forward pass.

python benchmarks/speed/engine.py MODEL_FOLDER --device cuda --problems 14 --prompt 128 --tokens 1024
"""

import argparse
import random
from pathlib import Path

import torch
from measures import profile, seconds

from rshd.schemas.config import Config
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import load_policy, token_budget
from rshd.stages.policy.model.pretrained import base_model

GROUP = 8


def bandwidth(device: str) -> float:
    """Bytes a second that a large copy reads and writes."""
    source = torch.rand(2**30 if device == "cuda" else 2**26, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / min(seconds(lambda: target.copy_(source)) for _ in range(5))


def floor_bytes(model, shape, options) -> float:
    """What an average step must read: every matrix, each prompt once, and each row's own tokens."""
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    token = 2 * shape.layers * shape.key_heads * shape.head_width * model.dtype.itemsize
    cached = options.problems * (options.prompt + GROUP * (options.tokens - 1) / 2)
    return sum(layer.weight.nbytes for layer in layers) + token * cached


@torch.no_grad()
def plain_pass(model, pairs: list[Pair], budget: int) -> None:
    sequences = torch.tensor([pair.prompt + pair.response for pair in pairs], device=model.device)
    for batch in sequences.split(max(1, budget // sequences.shape[1])):
        model(batch, use_cache=False)


def train(policy, pairs: list[Pair]) -> None:
    for batch in policy.score(pairs):
        torch.cat(list(batch.values())).mean().backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision")
    parser.add_argument("--problems", type=int, default=4)
    parser.add_argument("--prompt", type=int, default=96)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    config = Config(
        device=options.device,
        model={"name": str(options.model), "precision": options.precision},
        data={"train": "unused"},
    )
    rng = random.Random(0)
    policy = load_policy(config, options.model, ())
    policy.reset(0)
    prompts = [tuple(rng.choices(range(256), k=options.prompt)) for _ in range(options.problems)]
    requests = [Request(prompt, rng.getrandbits(64), options.tokens) for prompt in prompts for _ in range(GROUP)]
    warm_up = seconds(lambda: policy.sample([Request(prompts[0], 0, 2)]))
    completions = []
    sampling = seconds(lambda: completions.extend(policy.sample(requests)))
    pairs = [Pair(request.prompt, done.ids) for request, done in zip(requests, completions, strict=True)]
    keys = [request.key for request in requests]

    model = base_model(options.model, getattr(torch, config.precision)).to(options.device)
    rate, size = bandwidth(options.device), floor_bytes(model, policy.network.shape, options)
    step, floor = sampling / options.tokens, size / rate
    print(f"{config.precision}; merging and compiling, once: {warm_up:.1f} s")
    print(f"sampling: {sampling:.2f} s, {1000 * step:.2f} ms a step with prefill and graph capture")
    print(f"floor: {size / 1e9:.2f} GB at {rate / 1e9:.0f} GB/s = {1000 * floor:.2f} ms; ratio {step / floor:.2f}")

    budget = token_budget(config)
    plain_pass(model, pairs[:GROUP], budget)
    policy.examine(pairs[:GROUP], keys)
    plain = seconds(lambda: plain_pass(model, pairs, budget))
    evidence = []
    examining = seconds(lambda: evidence.extend(policy.examine(pairs, keys)))
    print(f"examine: {examining:.2f} s; plain forward pass: {plain:.2f} s; ratio {examining / plain:.2f}")
    print(
        "the same tokens and log-probs:",
        [(one.chosen, one.logprobs) for one in evidence] == [(one.ids, one.logprobs) for one in completions],
    )
    train(policy, pairs[:GROUP])
    print(f"forward and backward: {seconds(lambda: train(policy, pairs)):.2f} s")
    if options.profile:
        shorter = [Request(pair.prompt, key, options.tokens // 8) for pair, key in zip(pairs, keys, strict=True)]
        print("sampling an eighth of the tokens:", profile(lambda: policy.sample(shorter), options.device))
        print("training on one group:", profile(lambda: train(policy, pairs[:GROUP]), options.device))


if __name__ == "__main__":
    main()
