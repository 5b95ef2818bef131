"""A whole step uses only operators whose results are the same everywhere."""

import pytest
import torch
from plain_policy import mixed_requests, moved_policy, pairs_of, settings
from tiny_models import END, SHAPES
from watcher import Watcher, most_gradients

from rshd.schemas.config import Config, OptimizerConfig
from rshd.stages.policy.interface import Request
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.train.batch import Batch, Distilled, Rewarded
from rshd.stages.policy.train.trainer import Start, Trainer


def assert_a_step_is_exact(policy, requests, optimizer="adamw"):
    trainer = Trainer(policy, OptimizerConfig(name=optimizer, weight_decay=0.1, max_grad_norm=1e-3))
    trainer.begin(1, Start({name: one.detach().clone() for name, one in policy.parameters.items()}))
    with Watcher() as watcher:
        completions = policy.sample(requests)
        pairs = pairs_of(requests, completions)
        policy.examine(pairs, [request.key for request in requests])
        distilled = Distilled(pairs[0], (0.0,) * len(pairs[0].response))
        trainer.backward(Batch(tuple(Rewarded(pair, 0.7, 12) for pair in pairs), (distilled,), 2.0, 0.2))
        assert trainer.step().step_l2 == trainer.distance_from_start() > 0
    assert watcher.seen >= {"bmm", "sqrt", "cumsum", "index_add"}, "the watcher missed a part of the step"
    assert not watcher.inexact
    assert most_gradients(next(policy.score(pairs))[0]) <= 2


@pytest.mark.parametrize(("tuning", "precision"), [("lora", "bfloat16"), ("full", "float32")])
@pytest.mark.parametrize("architecture", SHAPES)
def test_every_architecture(tiny, architecture, tuning, precision):
    folder = tiny(architecture)
    policy = moved_policy(settings(folder, tuning, precision, temperature=1.3), folder)
    assert_a_step_is_exact(policy, mixed_requests(sizes=(2, 1), lengths=(63, 2), max_tokens=4))


def test_packed_weights_recomputation_and_first_adapters(tiny):
    folder = tiny(hidden_size=256, intermediate_size=256, initializer_range=0.05)
    policy = load_policy(settings(folder, "lora", "bfloat16", budget=16), folder, (END,))
    with Watcher() as watcher:
        policy.reset(1)
    assert not watcher.inexact
    assert_a_step_is_exact(policy, mixed_requests(max_tokens=3))


@pytest.mark.parametrize("precision", ["bfloat16", "float32", "float64"])
def test_the_diagnostic(precision):
    policy = load_policy(Config(task="diagnostic", steps=1, model={"precision": precision}), None, ())
    with Watcher() as watcher:
        policy.reset(1)
    assert not watcher.inexact
    assert_a_step_is_exact(policy, [Request((1, 2), key, 3) for key in range(4)], "sgd")


INEXACT = {
    "exp": torch.exp,
    "sum": lambda x: x.sum(1),
    "mm": lambda x: (x * 2**12).round() @ (x * 2**12).round().T,
    "div": lambda x: x / 3,
    "reciprocal": lambda x: 1 / x,
    "add": lambda x: x.add(x, alpha=3),
    "mul": lambda x: x.bfloat16() * 3,
    "sqrt": torch.sqrt,
    "index_add": lambda x: torch.zeros_like(x).index_add(0, torch.zeros(len(x), dtype=torch.int64), x),
}


@pytest.mark.parametrize("name", INEXACT)
def test_the_watcher_objects(name):
    x = torch.linspace(0.1, 1, 64).view(8, 8)
    with Watcher() as watcher:
        INEXACT[name](x)
    assert watcher.inexact == {name}


def test_three_gradients_of_one_value_are_seen():
    x = torch.ones(2, requires_grad=True) * 2
    assert most_gradients(x * 2 + x * 3 + x) == 3
