"""What is particular to some families, and each one's way from a published folder to an export."""

import json
import shutil

import pytest
import torch
from harness import train
from plain_policy import (
    assert_equals_plain,
    moved_policy,
    picked,
    plain_logits,
    plain_model,
    scored,
    settings,
)
from round_trip import assert_audits_and_exports
from safetensors.torch import load_file, save_file
from tiny_models import OUTER, SHAPES, build_model, build_phi4_mini

from rshd.plan import disk
from rshd.plan.base_model import locate
from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.routing import RoutingSpec, choose_experts
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.model.architectures import MULTIMODAL, SERVED


def test_every_served_type_has_a_tiny_model():
    inner = {SHAPES[name].get("model_type", MULTIMODAL[name]) for name in OUTER}
    assert set(SHAPES) | inner == set(SERVED)


@pytest.mark.parametrize(
    ("architecture", "name"),
    [
        ("gemma3", "language_model.model.layers.0.mlp.up_proj.weight"),
        ("mistral3", "language_model.model.embed_tokens.weight"),
        ("gemma4", "model.language_model.embed_tokens_per_layer.weight"),
        ("qwen3_moe", "model.layers.1.mlp.experts.3.up_proj.weight"),
        ("mixtral", "model.layers.0.block_sparse_moe.experts.3.w3.weight"),
        ("granitemoe", "model.layers.0.block_sparse_moe.input_linear.weight"),
        ("lfm2", "model.layers.0.conv.conv.weight"),
        ("qwen3_5", "model.language_model.layers.0.linear_attn.A_log"),
    ],
)
def test_tiny_models_have_the_published_names(tiny, architecture, name):
    assert name in load_file(tiny(architecture) / "model.safetensors")


def capped(config, tokens):
    sampling = config.sampling.model_copy(update={"max_tokens": tokens, "note_tokens": tokens})
    return config.model_copy(update={"sampling": sampling})


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_longrope_with_short_and_long_prompts_in_one_pass(tmp_path, tuning):
    folder = build_phi4_mini(tmp_path)
    assert_equals_plain(folder, capped(settings(folder, tuning, temperature=1.3), 14), lengths=(26, 45, 1, 41))


def test_longrope_takes_the_long_factors_from_the_start_if_a_sequence_could_need_them(tmp_path):
    config = capped(settings(build_phi4_mini(tmp_path)), 14)
    policy = moved_policy(config, tmp_path, ())
    prompt, model = tuple(range(27)), plain_model(config, tmp_path, policy)
    [done] = policy.sample([Request(prompt, 0, 14)])
    whole, part = Pair(prompt, done.ids), Pair(prompt, done.ids[:5])
    assert done.logprobs == pytest.approx(picked(plain_logits(model, whole), whole).tolist(), abs=2e-5)
    assert done.logprobs[:5] != pytest.approx(picked(plain_logits(model, part), part).tolist(), abs=1e-3)


def test_gemma_4_reads_a_placeholder_as_transformers_does(tiny):
    folder, pair = tiny("gemma4"), Pair((5, 20, 132), (207, 7))
    policy = moved_policy(settings(folder), folder)
    expected = picked(plain_logits(plain_model(settings(folder), folder, policy), pair), pair)
    assert scored(policy, [pair])[0].tolist() == pytest.approx(expected.tolist(), abs=2e-5)


def test_a_tie_between_experts_goes_to_the_lowest_number():
    logits = torch.tensor([[1.0, 2.0, 1.0, 2.0, 1.0], [-0.0, 0.0, -1.0, -0.0, 0.0]])
    assert choose_experts(logits, None, RoutingSpec(3, True)).tolist() == [[1, 3, 0], [0, 1, 3]]


@pytest.mark.parametrize("architecture", ["lfm2", "qwen3_5"])
def test_a_state_lasts_over_several_chunks(tiny, architecture):
    folder, sizes = tiny(architecture), {"sizes": (2, 1, 1, 1), "lengths": (140, 65, 1, 2)}
    assert_equals_plain(folder, settings(folder, "full"), stop_ids=(), max_tokens=68, **sizes)


def test_frozen_matrices_stay_in_bfloat16_beside_vectors_in_float32(tiny, tmp_path):
    folder = shutil.copytree(tiny("qwen3_5"), tmp_path / "model")
    tensors = load_file(tiny("qwen3_5") / "model.safetensors")
    mixed = {name: one if "A_log" in name else one.bfloat16() for name, one in tensors.items()}
    save_file(mixed | {"mtp.fc.weight": torch.zeros(2, 2)}, folder / "model.safetensors", {"format": "pt"})
    assert load_policy(settings(folder), folder, ()).network.head.layers[0].weight.dtype == torch.bfloat16
    assert_equals_plain(folder, settings(folder))


@pytest.mark.parametrize(("architecture", "tuning"), [("qwen3_5_moe", "lora"), ("mistral3", "full")])
def test_a_run_passes_its_audit_and_its_export_is_its_policy(tiny, text_settings, tmp_path, architecture, tuning):
    """benchmarks/exact/families.py does this for every family."""
    changes = f"model.name={tiny(architecture)}", f"model.tuning={tuning}", "steps=1", "data.eval=null"
    run = train(
        tmp_path / "run", *text_settings, *changes, "sampling.max_tokens=8", "sampling.note_tokens=4", preset="smol"
    )
    assert_audits_and_exports(run, tiny(architecture), tmp_path)


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["gemma3", "gemma4_text", "granitemoe", "lfm2_moe", "qwen3_5_moe"])
def test_the_size_of_a_checkpoint_is_foreseen(tiny, architecture, tuning):
    folder = tiny(architecture)
    config = settings(folder, tuning)
    size = sum(one.numel() for one in load_policy(config, folder, ()).parameters.values())
    assert disk._trained_values(config, folder) == pytest.approx(size, abs=4)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"adapter_config.json": {}}, "model.adapter=FOLDER"),
        ({"adapter_config.json": {}, "config.json": None, "model.safetensors": None}, "model.adapter=FOLDER"),
        ({"config.json": {"transformers_weights": "other.safetensors"}, "other.safetensors": {}}, "'other.safe"),
        ({"model.safetensors.index.json": {"weight_map": {"a": "../b"}}, "model.safetensors": None}, "'../b'"),
    ],
)
def test_weights_that_the_digest_would_miss_are_refused(tiny, tmp_path, files, named):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    for name, content in files.items():
        (folder / name).unlink() if content is None else (folder / name).write_text(json.dumps(content))
    with pytest.raises(Refused, match=named):
        locate(str(folder), None)


def test_a_model_without_attention(tmp_path):
    folder = build_model(tmp_path, "qwen3_5", num_hidden_layers=1, layer_types=["linear_attention"], use_cache=False)
    assert_equals_plain(folder, settings(folder, "full", "float64", temperature=1.3))
