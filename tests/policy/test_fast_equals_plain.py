import pytest
import torch
from plain_policy import (
    assert_equals_plain,
    assert_one_policy,
    distance,
    mixed_requests,
    moved_policy,
    pairs_of,
    plain_model,
    plainly_scored,
    scored,
    settings,
)
from tiny_models import SHAPES, build_model

from rshd.stages.policy.model.pretrained import base_model


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", SHAPES)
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
    assert_equals_plain(folder, settings(folder, tuning, temperature=1.3, budget=80), sizes=(9, 5, 2, 2))


def test_over_several_tiles_spans_and_blocks(tiny):
    folder = tiny("qwen2", sliding_window=70, intermediate_size=2100)
    assert_equals_plain(folder, settings(folder, "full", "float64"), lengths=(200, 65, 64, 129))


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "linear", "factor": 4.0},
        {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
        {"rope_type": "yarn", "factor": 32.0},
        {"rope_type": "yarn", "factor": 32.0, "beta_fast": 4.0, "truncate": False, "attention_factor": 1.1},
    ],
    ids=str,
)
def test_scaled_rotary_positions(tmp_path, rope):
    original = {} if rope["rope_type"] == "linear" else {"original_max_position_embeddings": 64}
    folder = build_model(tmp_path, head_dim=16, rope_parameters={"rope_theta": 500.0} | original | rope)
    assert_equals_plain(folder, settings(folder))


@pytest.mark.parametrize("activation", ["gelu", "gelu_fast", "relu", "swish"])
def test_other_activations(tiny, activation):
    folder = tiny(hidden_act=activation)
    assert_equals_plain(folder, settings(folder))


def test_float32_from_weights_published_in_bfloat16(tiny, tmp_path):
    base_model(tiny(), torch.bfloat16).save_pretrained(tmp_path)
    assert_equals_plain(tmp_path, settings(tmp_path, temperature=1.3))


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["qwen3", "gemma2", "gemma3_text", "gpt2", "qwen3_5"])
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
    assert_one_policy(policy, requests, completions, logprobs)
    assert distance(logprobs, expected) < 0.02
    assert distance(gradient, expected_gradient) < 0.1
