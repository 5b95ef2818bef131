"""The test vectors of docs/arithmetic.md, as our arithmetic gives them."""

import struct

import torch

from rshd.stages.policy.arithmetic import activations, attention, elementary, products, softmax
from rshd.stages.policy.arithmetic.noise import signed
from rshd.stages.streams import Stream


def bits(values):
    return " ".join(struct.pack(">f", one).hex() for one in values.flatten().tolist())


def whole(values):
    return " ".join(str(int(one)) for one in values.flatten().tolist())


def vectors(narrow):
    a, b = torch.tensor([[1, -2, 0.3, 4]]), torch.tensor([[0.5, 0.7, -7, 2]])
    found = softmax.softmax(a.repeat(8, 1), softmax.LogitSpec(None, 3.0, narrow))
    key = torch.tensor(signed(Stream("rshd/42/1/rollout/0/0/0/0").key))
    both = torch.cat([a, b])[None, None]
    start = torch.zeros(1, 1, 1, 4), torch.zeros(1, 1, 1, 1), torch.full((1, 1, 1, 1), attention.LEAST_PEAK)
    stored, positions = (
        attention.quantize_heads(both, both, both, narrow)[1],
        (torch.tensor([[1.0]]), torch.tensor([[0.0, 1.0]])),
    )
    query, spec = products.by_length(b[None, None], narrow), attention.AttentionSpec(0.03125)
    out, mass, _ = attention.attend_tile(query, stored[:2], stored[2:], positions, start, spec, narrow)
    return {
        "`total(a)`, `length(a)`": bits(torch.cat([elementary.total(a), elementary.length(a)])),
        "`exp2(0.3)`, `tanh(0.3)`": bits(torch.cat([elementary.exp2(a[:, 2], narrow), elementary.tanh(a[:, 2])])),
        "`by_length(a).integers`, in decimal": whole(products.by_length(a, narrow)[0]),
        "`times(a, b)`": bits(products.times(a, b, narrow)),
        "SiLU of `a`": bits(activations.activate(activations.Activation.SILU, a, narrow)),
        "Attention of the query `b` over the keys and values `a`, `b`, at scale 1/32": bits(out / mass),
        "Log-probs of the logits `a` at T = 3": bits(softmax.logprobs(found, torch.arange(8) % 4)[:4]),
        "Their entropy": bits(softmax.entropies(found)[:1]),
        "Tokens 0 to 7 from them, under `rshd/42/1/rollout/0/0/0/0`": whole(
            softmax.choose(found, key, torch.arange(8))
        ),
    }


def table():
    narrow, wide = vectors(True), vectors(False)
    rows = [f"| {name} | `{narrow[name]}` | `{wide[name]}` |" for name in narrow]
    return "\n".join(["| Of | In `bfloat16` | In `float32` |", "|---|---|---|", *rows])
