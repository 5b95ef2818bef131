import pytest
import torch
from plain_policy import (
    distance,
    mixed_requests,
    moved_policy,
    pairs_of,
    plain_logits,
    plain_model,
    plainly_scored,
    scored,
    settings,
)

from rshd.stages.policy.arithmetic.noise import choose, signed
from rshd.stages.policy.model.architectures import SERVED
from rshd.stages.policy.model.pretrained import base_model

FULLY_TUNED = ("llama", "qwen2", "qwen3", "gemma2", "gpt2")


def assert_equals_plain(folder, config):
    temperature = config.sampling.temperature
    policy = moved_policy(config, folder)
    model = plain_model(config, folder, policy)
    requests = mixed_requests()
    completions = policy.sample(requests)
    pairs = pairs_of(requests, completions)
    assert max(len(pair.response) for pair in pairs) > 6, "no response leaves the sliding window"
    for request, pair in zip(requests, pairs, strict=True):
        with torch.no_grad():
            logits = plain_logits(model, pair, temperature)
        tokens, _ = choose(logits, torch.tensor([signed(request.key)]), torch.arange(len(logits)))
        assert tuple(tokens.tolist()) == pair.response

    expected, expected_gradient = plainly_scored(model, pairs, temperature)
    logprobs, gradient = scored(policy, pairs)
    evidence = policy.examine(pairs, [request.key for request in requests])
    for found in (completions, evidence):
        assert [value for one in found for value in one.logprobs] == pytest.approx(expected.tolist(), abs=1e-4)
    assert logprobs.tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    assert distance(gradient, expected_gradient) < 1e-4
    assert {margin for one in evidence for margin in one.margins} == {0}


@pytest.mark.parametrize(
    ("architecture", "tuning"), [(name, "lora") for name in SERVED] + [(name, "full") for name in FULLY_TUNED]
)
def test_samples_logprobs_and_gradients(tiny, architecture, tuning):
    folder = tiny(architecture)
    assert_equals_plain(folder, settings(folder, tuning, temperature=1.3))


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["gemma2", "gpt2"])
def test_under_a_budget_that_one_sequence_exceeds(tiny, architecture, tuning):
    folder = tiny(architecture)
    assert_equals_plain(folder, settings(folder, tuning, temperature=1.3, budget=16))


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_with_packed_weights_and_a_head_in_chunks(tiny, tuning):
    folder = tiny("qwen2", hidden_size=256, intermediate_size=256, vocab_size=20_000, initializer_range=0.05)
    assert_equals_plain(folder, settings(folder, tuning, temperature=1.3, budget=80))


def test_float32_from_weights_published_in_bfloat16(tiny, tmp_path):
    base_model(tiny(), torch.bfloat16).save_pretrained(tmp_path)
    assert_equals_plain(tmp_path, settings(tmp_path, temperature=1.3))


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["qwen3", "gemma2", "gemma3_text", "gpt2"])
def test_bfloat16_is_near_float32(tiny, architecture, tuning):
    folder = tiny(architecture)
    config = settings(folder, tuning, "bfloat16")
    policy = moved_policy(config, folder)
    requests = mixed_requests(max_tokens=40)
    completions = policy.sample(requests)
    pairs = pairs_of(requests, completions)
    expected, expected_gradient = plainly_scored(plain_model(config, folder, policy), pairs)
    logprobs, gradient = scored(policy, pairs)
    assert {parameter.dtype for parameter in policy.parameters.values()} == {logprobs.dtype} == {torch.float32}
    assert distance(torch.tensor([value for one in completions for value in one.logprobs]), expected) < 0.02
    assert distance(logprobs, expected) < 0.02
    assert distance(gradient, expected_gradient) < 0.1
