"""The plain path: the unmodified model, one sequence at a time, with no cache."""

import random

import pytest
import torch
from tiny_models import END

from rshd.schemas.config import Config
from rshd.stages.policy.arithmetic.noise import signed, splitmix, uniform
from rshd.stages.policy.interface import Evidence, Pair, Request
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.pretrained import trained_model, trained_parameters

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def settings(folder, tuning="lora", precision="float32", temperature=1.0, budget=None):
    return Config.model_validate(
        {
            "model": {"name": str(folder), "tuning": tuning, "precision": precision, "lora_rank": 4},
            "data": {"train": "builtin:arithmetic"},
            "sampling": {"temperature": temperature},
            "token_budget": budget,
            "device": DEVICE,
        }
    )


def moved_policy(config, folder, stop_ids=(END,)):
    """A policy some way into training, so that its adapters matter."""
    policy = load_policy(config, folder, stop_ids)
    policy.reset(1)
    generator = torch.Generator().manual_seed(0)
    for parameter in policy.parameters.values():
        parameter.data += 0.01 * torch.randn(parameter.shape, generator=generator).to(parameter.device)
    return policy


def plain_model(config, folder, policy):
    model = trained_model(config, folder, policy.parameters)
    # Only eager attention applies soft-capping.
    model.set_attn_implementation("eager")
    return model


def plain_logits(model, pair, temperature=1.0):
    logits = model(input_ids=torch.tensor([pair.prompt + pair.response]), use_cache=False).logits[0]
    return logits[len(pair.prompt) - 1 : -1] / temperature


def picked(logits, pair):
    return logits.log_softmax(1)[range(len(pair.response)), list(pair.response)]


def mixed_requests(sizes=(3, 1, 2, 2), lengths=(11, 17, 1, 4), max_tokens=14):
    """Shared and lone prompts, one of a single token, under different caps."""
    rng = random.Random(0)
    prompts = [tuple(rng.randrange(256) for _ in range(length)) for length in lengths]
    requests = [
        Request(prompt, rng.getrandbits(64), max_tokens - index % 3)
        for prompt, size in zip(prompts, sizes, strict=True)
        for index in range(size)
    ]
    rng.shuffle(requests)
    return requests


def pairs_of(requests, completions):
    return [Pair(request.prompt, done.ids) for request, done in zip(requests, completions, strict=True)]


def weighted(index, logprobs):
    """A loss that tells every token of every sequence apart."""
    return (logprobs * torch.arange(len(logprobs), device=logprobs.device).add(index).cos()).sum()


def flat_gradient(parameters):
    gradient = torch.cat([parameter.grad.flatten() for parameter in parameters.values()]).cpu()
    for parameter in parameters.values():
        parameter.grad = None
    return gradient


def summed_gradient(policy):
    gradient = torch.cat([policy.gradient.value(one).flatten() for one in policy.parameters.values()]).cpu()
    policy.gradient.clear()
    return gradient


def scored(policy, pairs):
    """Log-probabilities in the pairs' order, and the gradient of `weighted`."""
    found = {}
    for batch in policy.score(pairs):
        sum(weighted(index, logprobs) for index, logprobs in batch.items()).backward()
        found |= batch
    return torch.cat([found[index].detach() for index in range(len(pairs))]).cpu(), summed_gradient(policy)


def plainly_scored(model, pairs, temperature=1.0):
    found = [picked(plain_logits(model, pair, temperature), pair) for pair in pairs]
    sum(weighted(index, logprobs) for index, logprobs in enumerate(found)).backward()
    return torch.cat(found).detach(), flat_gradient(trained_parameters(model))


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


def assert_equals_plain(folder, config, stop_ids=(END,), **sizes):
    temperature = config.sampling.temperature
    policy = moved_policy(config, folder, stop_ids)
    model = plain_model(config, folder, policy)
    requests = mixed_requests(**sizes)
    completions = policy.sample(requests)
    pairs = pairs_of(requests, completions)
    assert max(len(pair.response) for pair in pairs) > 6, "no response leaves the sliding window"
    for request, pair, done in zip(requests, pairs, completions, strict=True):
        with torch.no_grad():
            probabilities = plain_logits(model, pair, temperature).double().softmax(1)
        assert done.entropy == pytest.approx(float(torch.special.entr(probabilities).sum()), rel=2e-5)
        sums = probabilities.cumsum(1)
        draws = uniform(splitmix(torch.tensor(signed(request.key)), torch.arange(len(sums))))
        assert tuple((sums <= draws[:, None]).sum(1).tolist()) == pair.response

    expected, expected_gradient = plainly_scored(model, pairs, temperature)
    logprobs, gradient = scored(policy, pairs)
    assert logprobs.tolist() == pytest.approx(expected.tolist(), abs=2e-5)
    assert distance(gradient, expected_gradient) < 2e-5
    assert_one_policy(policy, requests, completions, logprobs)


def assert_one_policy(policy, requests, completions, logprobs):
    """Sampler, trainer and auditor agree bit for bit."""
    assert [value for one in completions for value in one.logprobs] == logprobs.tolist()
    evidence = policy.examine(pairs_of(requests, completions), [request.key for request in requests])
    assert evidence == [Evidence(one.ids, one.logprobs, one.entropy) for one in completions]
