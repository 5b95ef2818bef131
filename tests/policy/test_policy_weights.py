"""Loading, resetting and changing the weights."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from plain_policy import mixed_requests, moved_policy, pairs_of, scored, settings
from safetensors.torch import load_file, save_file
from tiny_models import CONTEXT, END, VOCABULARY

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import check_model, load_policy
from rshd.stages.policy.model.linear import Adapter, Layer, Linear, LoraLinear
from rshd.stages.policy.model.operators import Workspace
from rshd.stages.policy.model.pretrained import trained_model


def values(policy):
    return torch.cat([parameter.detach().flatten() for parameter in policy.parameters.values()])


def edited(folder, copy, file="config.json", **changes):
    shutil.copytree(folder, copy)
    (copy / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return copy


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_a_change_in_place_is_never_missed_and_reset_undoes_it(tiny, tuning):
    folder, requests = tiny(), mixed_requests()
    config, state = settings(folder, tuning), torch.get_rng_state()
    policy = load_policy(config, folder, (END,))
    policy.reset(1)
    start, before = values(policy), policy.sample(requests)
    moved = moved_policy(config, folder)
    for name, parameter in policy.parameters.items():
        parameter.data.copy_(moved.parameters[name])
    assert policy.sample(requests) == moved.sample(requests) != before
    policy.reset(2)
    assert torch.equal(values(policy), start) == (tuning == "full")
    policy.reset(1)
    assert torch.equal(values(policy), start)
    assert policy.sample(requests) == before
    assert torch.equal(torch.get_rng_state(), state)


def test_adapters_cover_every_linear_layer_but_the_head(tiny):
    config = settings(tiny())
    parameters = moved_policy(config, tiny()).parameters
    assert {name.split(".")[-4].removesuffix("_proj") for name in parameters} == {
        *"qkvo",
        "gate",
        "up",
        "down",
    }
    assert len(parameters) == 2 * 7 * 2
    with pytest.raises(Refused, match="lora_A"):
        trained_model(config, tiny(), dict(list(parameters.items())[1:]))


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_updates_of_a_millionth_reach_the_forward_pass_on_average(tuning):
    """Though a bfloat16 weight of this size has steps of 1e-4, and so has the row's grid of integers."""
    generator = torch.Generator().manual_seed(0)
    base = (0.02 * torch.randn(2048, 576, generator=generator)).bfloat16()
    down, up = torch.randn(1, 576, generator=generator).sign(), torch.randn(2048, 1, generator=generator).sign()

    def seen(change):
        workspace = Workspace(torch.float32, True, None)
        if tuning == "lora":
            layer = LoraLinear([Layer(base)], [Adapter(down, up * change)], 1.0, workspace)
        else:
            layer = Linear([Layer(base.float() + change * up * down)], workspace)
        layer.refresh(changed=True)
        return layer.compute(torch.eye(576)).T

    for steps in (1, 10):
        moved = ((seen(steps * 1e-6) - seen(0.0)) * up * down).double().mean()
        assert moved == pytest.approx(steps * 1e-6, rel=0.05)
    assert (((base.float() + 1e-6 * up * down).bfloat16().float() - base) * up * down).mean() < 0.2e-6


def test_generation_settings_and_dropout_are_not_inherited(tiny, tmp_path):
    folder = tiny("gpt2")
    assert json.loads((folder / "config.json").read_text())["resid_pdrop"] > 0
    biased = edited(folder, tmp_path / "m", "generation_config.json", do_sample=True, top_k=1, temperature=0.1)
    requests = mixed_requests()
    one, other = (moved_policy(settings(path), path).sample(requests) for path in (folder, biased))
    assert one == other


def test_the_end_token_is_trained_on_when_it_is_also_the_padding(tiny, tmp_path):
    folder = edited(tiny(), tmp_path / "m", pad_token_id=END)
    logprobs, gradient = scored(moved_policy(settings(folder), folder), [Pair((1, END, 2), (END,))])
    assert len(logprobs) == 1
    assert gradient.norm() > 0


def test_examine_exposes_another_key_token_or_temperature(tiny):
    policy = moved_policy(settings(tiny()), tiny(), stop_ids=())
    requests = mixed_requests(max_tokens=30)
    pairs, keys = pairs_of(requests, policy.sample(requests)), [request.key for request in requests]
    responses = [pair.response for pair in pairs]
    assert [seen.chosen for seen in policy.examine(pairs, keys)] == responses
    assert not {seen.chosen for seen in policy.examine(pairs, [key ^ 1 for key in keys])} & set(responses)
    assert not {seen.chosen for seen in replace(policy, temperature=0.7).examine(pairs, keys)} & set(responses)
    changed = [Pair(pair.prompt, (*pair.response[:-1], (pair.response[-1] + 1) % 256)) for pair in pairs]
    assert [seen.chosen for seen in policy.examine(changed, keys)] == responses


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "mamba"}, "'mamba'.*the operator MambaMixer"),
        ({"model_type": "gpt_oss"}, "'gpt_oss'.*the operator GptOssAttention"),
        ({"model_type": "arcee", "hidden_act": "relu2"}, "'arcee'.*'relu2'"),
        ({"model_type": "helium"}, "'helium'.*not been tested"),
        ({"model_type": ["llama"]}, "not served"),
        ({"model_type": "mistral3", "text_config": {"model_type": "mistral4"}}, "'mistral4'"),
        ({"model_type": "gemma4", "text_config": {"use_bidirectional_attention": "all"}}, "bidirectional"),
        ({"model_type": "mistral3", "quantization_config": {"quant_method": "fp8"}}, "quantised"),
        ({"model_type": "olmoe", "sliding_window": 4}, "sliding window"),
        ({"is_causal": False}, "bidirectional"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "rotary"),
        ({"rope_scaling": {"type": "dynamic"}}, "rotary"),
        ({"hidden_act": "mish"}, "'mish'"),
        ({"use_bidirectional_attention": True}, "bidirectional"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(tiny, tmp_path, changes, named):
    folder = edited(tiny(), tmp_path / "m", **changes)
    with pytest.raises(Refused, match=named):
        check_model(settings(folder), folder)


def test_an_inexact_operator_in_a_served_models_code_is_refused_by_name(tiny, monkeypatch):
    def forward(self, x):
        return self.down_proj(self.gate_proj(x).tanh() * self.up_proj(x))

    monkeypatch.setattr("transformers.models.llama.modeling_llama.LlamaMLP.forward", forward)
    with pytest.raises(Refused, match=r"the operator tanh in .*forward"):
        moved_policy(settings(tiny()), tiny()).sample([Request((1, 2), 0, 3)])


@pytest.mark.parametrize("damage", ["missing", "cut", "pickled"])
def test_damaged_weights_are_refused(tiny, tmp_path, damage):
    folder = edited(tiny(), tmp_path / "m")
    path = folder / "model.safetensors"
    tensors = load_file(tiny() / path.name)
    if damage == "missing":
        save_file({name: tensor for name, tensor in tensors.items() if "norm" not in name}, path)
    elif damage == "cut":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        torch.save(tensors, folder / "pytorch_model.bin")
        path.unlink()
    with pytest.raises(Refused, match="the weights in"):
        load_policy(settings(folder), folder, ())


def test_impossible_input_is_refused(tiny):
    policy = moved_policy(settings(tiny("gpt2")), tiny("gpt2"))
    for pair in (
        Pair((1,), (VOCABULARY,)),
        Pair((-1, 1), (1,)),
        Pair((), (1,)),
        Pair((1,), ()),
        Pair((1,) * CONTEXT, (1, 1)),
    ):
        with pytest.raises(Refused):
            policy.examine([pair], [0])
    for prompt in ((), (VOCABULARY, 1), (1, VOCABULARY)):
        with pytest.raises(Refused):
            policy.sample([Request(prompt, 0, 3)])
    next(iter(policy.parameters.values())).data.fill_(math.nan)
    with pytest.raises(Refused, match="not finite"):
        policy.sample([Request((1, 2), 0, 3)])


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(Refused, match="no GPU"):
        load_policy(Config(task="diagnostic", steps=1, device="cuda"), None, ())


def test_the_toy_policy_imports_nothing_slow():
    script = """
import sys
from rshd.schemas.config import Config
from rshd.stages.policy.interface import Pair, Request
from rshd.stages.policy.load import load_policy
policy = load_policy(Config(task="diagnostic", steps=1), None, ())
policy.reset(0)
pairs = [Pair((1, 2), policy.sample([Request((1, 2), 0, 3)])[0].ids)]
next(policy.score(pairs))[0].sum().backward()
policy.examine(pairs, [0])
print(*{"transformers", "torch._dynamo", "torch._inductor", "sympy"} & sys.modules.keys(), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""
