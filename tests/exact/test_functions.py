"""The elementary functions, the products and the sampler, against what they stand for."""

import math

import pytest
import torch
from harness import ROOT
from vectors import table

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic import elementary, products, softmax
from rshd.stages.policy.arithmetic.attention import TILE, by_largest
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.noise import initial_normal, signed, splitmix, uniform


def test_the_manual_has_our_test_vectors():
    assert table() in (ROOT / "docs/arithmetic.md").read_text()


@pytest.mark.parametrize(
    ("ours", "true", "span", "error"),
    [
        (lambda x: elementary.exp2(x, True) / x.exp2(), torch.ones_like, (-60, 60), 6e-5),
        (lambda x: elementary.exp2(x, False) / x.exp2(), torch.ones_like, (-60, 60), 3e-10),
        (elementary.tanh, torch.tanh, (-80, 80), 3e-10),
        (elementary.log, torch.log, (1e-3, 1e5), 1e-12),
        (elementary.sine, lambda turns: (turns * math.tau).sin(), (-99, 99), 1e-12),
    ],
)
def test_elementary_functions_are_near_the_true_ones(ours, true, span, error):
    x = torch.linspace(*span, 100_003, dtype=torch.float64)
    assert (ours(x) - true(x)).abs().max() < error


def hard_rows(width):
    generator = torch.Generator().manual_seed(width)
    normal = torch.randn(64, width, generator=generator)
    spike = torch.eye(width)[:1] + normal * torch.logspace(-6, 0, 64)[:, None]
    level = 1 + torch.rand(64, 1, generator=generator) * (torch.arange(width) == 0)
    return torch.cat([normal * 1e-30, normal * 1e30, normal**7, normal.sign(), spike, level, torch.zeros(1, width)])


@pytest.mark.parametrize("narrow", [True, False])
@pytest.mark.parametrize("width", [1, 7, 64, 259, 2047, 2048, 2049, 5000])
def test_no_partial_sum_can_leave_the_accumulator(width, narrow):
    limit, rows = 2 ** (24 if narrow else 52), hard_rows(width)
    for block in products.quantize(rows, narrow):
        assert torch.equal(block.integers, block.integers.round())
        assert 0.9 * limit < block.integers.long().square().sum(1).max() < limit
    assert TILE * by_largest(rows, narrow)[0].long().abs().max() ** 2 <= limit * (1 if narrow else 2)


def test_a_sum_does_not_depend_on_its_order():
    rows, order = hard_rows(999), torch.randperm(999, generator=torch.Generator().manual_seed(0))
    assert not torch.equal(rows.sum(1), rows[:, order].sum(1))
    for function in (elementary.total, elementary.length):
        assert torch.equal(function(rows), function(rows[:, order]))


@pytest.mark.parametrize("terms", [[math.nan], [math.inf], [2.0**18], [2.0**17] * 2, [-1e30]])
def test_a_gradient_that_could_overflow_is_refused(terms):
    parameter = torch.zeros(2)
    gradient = GradientSum({"one": parameter})
    gradient.add(parameter, torch.tensor([2.0**16, 2.0**-44]))
    gradient.refuse_overflow()
    assert gradient.value(parameter).tolist() == [2.0**16, 2.0**-44]
    for term in terms:
        gradient.add(parameter, torch.tensor([0.0, term]))
    with pytest.raises(Refused, match="not finite, or too large"):
        gradient.refuse_overflow()


def test_splitmix_gives_its_published_outputs():
    found = splitmix(torch.tensor(1234567), torch.arange(2)).tolist()
    assert found == [signed(6457827717110365317), signed(3203168211198807973)]
    assert uniform(torch.tensor([0, -1])).tolist() == [2**-53, 1 - 2**-53]


def test_normal_draws_have_the_normal_moments():
    draws = initial_normal(0, "any", (200_000,))
    assert [float(draws.pow(power).mean()) for power in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.01, rel=0.02)


@pytest.mark.parametrize("varied", ["key", "position"])
def test_tokens_follow_the_softmax(varied):
    count, tokens = 6000, torch.tensor([1, 7, 255, 256, 263, 512, 518])
    probabilities = torch.tensor([0.3, 0.05, 0.15, 0.02, 0.28, 0.1, 0.1])
    logits = torch.full((count, 520), -1e4)
    logits[:, tokens] = 2 * probabilities.log() + 3
    many, one, found = (
        torch.arange(count),
        torch.full((count,), 5),
        softmax.softmax(logits, softmax.LogitSpec(None, 2, True)),
    )
    chosen = softmax.choose(found, *((many, one) if varied == "key" else (one, many)))
    counts = (chosen[:, None] == tokens).sum(0)
    assert counts.sum() == count
    # Chi-square with 6 degrees of freedom exceeds 22.5 once in a thousand.
    assert ((counts - count * probabilities) ** 2 / (count * probabilities)).sum() < 22.5
    assert torch.allclose(softmax.logprobs(found, chosen), (logits[0] / 2).log_softmax(0)[chosen], atol=1e-4)


@pytest.mark.parametrize(("narrow", "error"), [(True, 1e-4), (False, 1e-5)])
def test_entropy_is_near_that_of_float64(narrow, error):
    """From a uniform distribution over a large vocabulary to a certain token."""
    logits = torch.randn(8, 150_000, generator=torch.Generator().manual_seed(0))
    logits *= torch.tensor([0, 0.1, 1, 2, 4, 8, 30, 1e4])[:, None]
    found = softmax.entropies(softmax.softmax(logits, softmax.LogitSpec(None, 0.7, narrow)))
    expected = torch.special.entr((logits.double() / 0.7).softmax(1)).sum(1)
    assert found.dtype == torch.float32
    assert found.tolist() == pytest.approx(expected.tolist(), abs=error)
    assert str(float(found[-1])) == "0.0"
