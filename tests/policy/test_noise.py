import math

import pytest
import torch
from plain_policy import DEVICE

from rshd.stages.policy.arithmetic.noise import BLOCK, choose, judge, signed, splitmix, uniform
from rshd.stages.streams import Stream

KEY = 0x00DC8F8FEE2D4F2A


def tensor(values):
    return torch.tensor(values, device=DEVICE)


def plain_splitmix(seed, counter):
    bits = (seed + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def plain_gumbel(key, position, draw):
    return -math.log(-math.log(((plain_splitmix(plain_splitmix(key, position), draw) >> 12) + 0.5) / 2**52))


def plain_margins(logits, key, position):
    """Every token's margin, as the sampler's page defines it."""
    blocks = [logits[start : start + BLOCK] for start in range(0, len(logits), BLOCK)]
    outer = [
        math.log(sum(map(math.exp, block))) + plain_gumbel(key, position, BLOCK + number)
        for number, block in enumerate(blocks)
    ]
    margins = []
    for block, score in zip(blocks, outer, strict=True):
        inner = [logit + plain_gumbel(key, position, offset) for offset, logit in enumerate(block)]
        margins += [max(max(outer) - score, max(inner) - own) for own in inner]
    return margins


@pytest.mark.parametrize(
    ("key", "position", "draw", "bits"),
    [
        (0, 0, 0, 0xA706DD2F4D197E6F),
        (KEY, 0, 0, 0x52AEEC9B4873E31A),
        (KEY, 0, 256, 0xF12CD8F991FE3E67),
        (KEY, 3071, 255, 0xBE980F04AC8CC692),
        (2**64 - 1, 1, 849, 0x488F41E142979027),
    ],
)
def test_vectors_of_bits(key, position, draw, bits):
    assert plain_splitmix(plain_splitmix(key, position), draw) == bits
    assert int(splitmix(splitmix(tensor(signed(key)), tensor(position)), tensor(draw))) == signed(bits)


@pytest.mark.parametrize(
    ("vocabulary", "tokens"), [(32, [8, 16, 14, 0, 7, 12]), (1000, [217, 231, 147, 336, 567, 780])]
)
def test_vectors_of_tokens(vocabulary, tokens):
    assert Stream("rshd/42/1/rollout/0/0/0/0").key == KEY
    logits = [-float(token % 7) for token in range(vocabulary)]
    assert [plain_margins(logits, KEY, position).index(0) for position in range(6)] == tokens
    assert choose(tensor([logits] * 6), tensor([KEY]), tensor(range(6)))[0].tolist() == tokens


def test_uniform_is_never_0_or_1():
    assert uniform(tensor([0, -1])).tolist() == [2**-53, 1 - 2**-53]


@pytest.mark.parametrize("varied", ["key", "position"])
def test_tokens_follow_the_softmax(varied):
    count = 6000
    # The same offsets in several blocks, which share their noise, and a short last block.
    tokens = tensor([0, 7, 255, 256, 263, 512, 519])
    probabilities = tensor([0.3, 0.05, 0.15, 0.02, 0.28, 0.1, 0.1])
    logits = torch.full((count, 520), -math.inf, device=DEVICE)
    logits[:, tokens] = probabilities.log() + 3
    many, one = tensor(range(count)), tensor([5] * count)
    chosen, logprobs = choose(logits, *((many, one) if varied == "key" else (one, many)))
    found = (chosen[:, None] == tokens).sum(0)
    # Chi-square with 6 degrees of freedom exceeds 22.5 once in a thousand.
    assert ((found - count * probabilities) ** 2 / (count * probabilities)).sum() < 22.5
    assert torch.allclose(logprobs, logits[0].log_softmax(0)[chosen], atol=1e-5)


@pytest.mark.parametrize("vocabulary", [32, 256, 600])
@pytest.mark.parametrize("position", range(3))
def test_margins_and_gaps_of_every_token(vocabulary, position):
    logits = torch.randn(vocabulary, generator=torch.Generator().manual_seed(position), dtype=torch.float64)
    expected = plain_margins(logits.tolist(), KEY, position)
    rows = logits.to(DEVICE).repeat(vocabulary, 1)
    _, margins, gaps = judge(rows, tensor([KEY]), tensor([position] * vocabulary), tensor(range(vocabulary)))
    assert margins.tolist() == pytest.approx(expected, abs=1e-12)
    assert gaps.tolist() == pytest.approx([sorted(expected)[1]] * vocabulary, abs=1e-12)
