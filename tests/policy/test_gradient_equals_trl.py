import math

import pytest
from datasets import Dataset
from plain_policy import DEVICE, distance, flat_gradient, moved_policy, pairs_of, plain_model, settings, summed_gradient
from transformers import AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from rshd.stages.policy.interface import Request
from rshd.stages.policy.model.pretrained import trained_parameters
from rshd.stages.policy.train import objective
from rshd.stages.policy.train.batch import Batch, Rewarded
from rshd.stages.update import STD_EPSILON

GROUP = 4
# Two mixed groups of equal spread, so that one factor matches the scaling, and one that we skip.
REWARDS = [1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0]
SPREAD = math.sqrt(0.25 * 0.75)
TRL_SPREAD = SPREAD * math.sqrt(GROUP / (GROUP - 1)) + 1e-4


def trl_gradient(model, folder, pairs, temperature, scratch):
    found = []

    class Reader(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            found.append(flat_gradient(trained_parameters(model)))

    arguments = GRPOConfig(
        output_dir=str(scratch),
        max_steps=1,
        num_generations=GROUP,
        per_device_train_batch_size=6,
        gradient_accumulation_steps=2,
        loss_type="grpo",
        temperature=temperature,
        max_grad_norm=0.0,
        disable_dropout=True,
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=DEVICE == "cpu",
        save_strategy="no",
        report_to="none",
    )
    batch = {
        "prompt_ids": [list(pair.prompt) for pair in pairs],
        "completion_ids": [list(pair.response) for pair in pairs],
        "logprobs": None,
    }
    GRPOTrainer(
        model,
        lambda **_: [float(reward) for reward in REWARDS],
        arguments,
        train_dataset=Dataset.from_dict({"prompt": ["unused"] * 3}),
        processing_class=AutoTokenizer.from_pretrained(folder),
        rollout_func=lambda *_: batch,
        callbacks=[Reader()],
    ).train()
    return found[0]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "gemma2", "gemma3_text", "gpt2"])
def test_the_grpo_gradient_is_trls(tiny, architecture, tmp_path, monkeypatch):
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    folder = tiny(architecture)
    config = settings(folder, temperature=1.3)
    policy = moved_policy(config, folder)
    # TRL pads on the left without passing positions, which shifts GPT-2's. Equal prompts need no padding.
    lengths = (9, 9, 9) if architecture == "gpt2" else (9, 4, 13)
    prompts = [tuple(range(40 * number, 40 * number + length)) for number, length in enumerate(lengths)]
    requests = [Request(prompts[index // GROUP], index, 16) for index in range(len(REWARDS))]
    pairs = pairs_of(requests, policy.sample(requests))
    rewarded = tuple(
        Rewarded(pairs[index], (REWARDS[index] - mean) / (SPREAD + STD_EPSILON))
        for index, mean in enumerate([0.25] * GROUP + [0.75] * GROUP)
    )
    objective.backward(policy, Batch(rewarded, len(pairs), (), clip=2.0, distill_weight=0.2))
    expected = trl_gradient(plain_model(config, folder, policy), folder, pairs, 1.3, tmp_path)
    assert distance(summed_gradient(policy) * SPREAD / TRL_SPREAD, expected) < 1e-4
