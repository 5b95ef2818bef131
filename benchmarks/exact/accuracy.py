"""How far our precisions, and transformers in bfloat16, lie from transformers in float32.

    python benchmarks/exact/accuracy.py MODEL GSM8K.jsonl

The text is questions with their worked answers. The adapters are random, as some way into training, and the gradient
is that of the answers' summed log-probability.
"""

import argparse
import json
import math
from pathlib import Path

import torch
from transformers import AutoTokenizer

from rshd.plan import base_model
from rshd.schemas.config import Config
from rshd.stages.policy.arithmetic.softmax import _exponents
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.packing import batches, pack
from rshd.stages.policy.model.pretrained import trained_model, trained_parameters


def read_pairs(folder: Path, data: Path, rows: range, joined: int) -> list[Pair]:
    tokenizer, lines = AutoTokenizer.from_pretrained(folder), data.read_text().splitlines()
    pairs = []
    for first in rows[::joined]:
        turns = [json.loads(line) for line in lines[first : first + joined]]
        prompt = turns[0]["question"] + "\n"
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": turns[0]["question"]}]
            prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        response = "\n\n".join([turns[0]["answer"], *(f"{one['question']}\n{one['answer']}" for one in turns[1:])])
        pairs.append(Pair(tuple(tokenizer.encode(prompt)), tuple(tokenizer.encode(response))))
    return pairs


def ours(config: Config, folder: Path, pairs: list[Pair]):
    """The adapters, every position's log-probabilities, and the gradient."""
    policy = load_policy(config, folder, ())
    policy.reset(0)
    generator, network = torch.Generator().manual_seed(0), policy.network
    for name, parameter in policy.parameters.items():
        if ".lora_B." in name:
            parameter.data.normal_(std=1e-3, generator=generator)
    for part in policy.score(pairs):
        torch.cat(list(part.values())).sum().mul(2**-10).backward()
    gradient = torch.cat([policy.gradient.value(one).flatten() for one in policy.parameters.values()]) * 2**10
    logits = []
    with torch.no_grad():
        for pair in pairs:
            packed = pack(next(batches([pair], 1)), [pair])
            attend = PackedAttention(packed.segments, network.narrow, network.device)
            hidden = network.hidden(torch.from_numpy(packed.tokens), torch.from_numpy(packed.positions), attend)
            # The head's own output comes before a model's cap or divisor.
            found = network.head.softmax(hidden[packed.outputs], 1.0)
            logits.append(_exponents(found.logits_NV, found.spec).double() * math.log(2))
    reported = [value for one in policy.examine(pairs, [0] * len(pairs)) for value in one.logprobs]
    return policy.parameters, torch.cat(logits).double().log_softmax(1), torch.tensor(reported), gradient


def theirs(config: Config, folder: Path, pairs: list[Pair], adapters: dict, dtype: torch.dtype):
    model, found, picked = trained_model(config, folder, adapters, dtype), [], []
    trained = trained_parameters(model)
    for name, parameter in trained.items():
        # peft trains adapters in float32 beside a 16-bit model.
        parameter.data = adapters[name].detach().to(torch.promote_types(dtype, torch.float32))
    for pair in pairs:
        logits = model(torch.tensor([pair.prompt + pair.response])).logits[0, len(pair.prompt) - 1 : -1]
        logprobs = logits.double().log_softmax(1)
        picked.append(logprobs[range(len(logprobs)), list(pair.response)])
        picked[-1].sum().backward()
        found.append(logprobs.detach())
    return torch.cat(found), torch.cat(picked).detach(), torch.cat([one.grad.flatten() for one in trained.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--joined", type=int, default=1, help="rows to a sequence, for long ones")
    parser.add_argument("--precision", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--truth", choices=["float32", "float64"], default="float32", help="transformers' type")
    options = parser.parse_args()
    folder = base_model.locate(options.model, None)
    pairs = read_pairs(folder, options.data, range(options.first, options.first + options.rows), options.joined)
    results = {}
    for precision in options.precision:
        config = Config(model={"name": options.model, "precision": precision}, data={"train": "unused"})
        adapters, *results[f"rshd {precision}"] = ours(config, folder, pairs)
    peer = "bfloat16" if options.truth == "float32" else "float32"
    results[f"transformers {peer}"] = theirs(config, folder, pairs, adapters, getattr(torch, peer))
    truth, scores, gradient = theirs(config, folder, pairs, adapters, getattr(torch, options.truth))
    print(f"{options.model}, {len(truth)} tokens{'':8}KL  largest log-prob error  gradient error")
    for name, (logprobs, picked, found) in results.items():
        divergence = (truth.exp() * (truth - logprobs)).sum(1).mean()
        error = (found - gradient).norm() / gradient.norm()
        print(f"{name:44}{divergence:10.2e}{(picked - scores).abs().max():24.1e}{error:16.2e}")


if __name__ == "__main__":
    main()
