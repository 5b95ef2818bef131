"""A real run's first update against TRL's on the same batch, and the learning rates against transformers'."""

from itertools import product
from unittest import mock

import pytest
import torch
from datasets import Dataset
from harness import train, write_problems
from plain_policy import distance
from transformers import AutoTokenizer, TrainerCallback, get_scheduler
from trl import GRPOConfig, GRPOTrainer

from rshd.plan import settings
from rshd.schemas.graders import items_of
from rshd.stages.policy.model.pretrained import trained_model, trained_parameters
from rshd.stages.policy.train.schedule import rate_share
from rshd.stages.update import batch_of
from rshd.train.policy_spec import PolicySpec
from rshd.train.weight_history import WeightHistory

GROUP, PROBLEMS, CAP = 4, 3, 10
# Graded rewards. One item does not apply to some responses, and neither applies to a few.
REWARDS = """
import zlib


def length(completion_ids, **kwargs):
    return [None if sum(ids) % 7 == 0 else -len(ids) / 8 for ids in completion_ids]


def noise(completion_ids, **kwargs):
    return [None if sum(ids) % 7 < 2 else zlib.crc32(repr(ids).encode()) % 5 / 4 for ids in completion_ids]
"""


@pytest.fixture(scope="module")
def sampled(tiny, tmp_path_factory):
    """For an architecture: a run whose second step starts away from the reference, and that step."""
    folder, made = tmp_path_factory.mktemp("trl"), {}
    (folder / "rewards.py").write_text(REWARDS)
    grader = f"[{{name: '{folder}/rewards.py:length', weight: 0.3}}, {{name: '{folder}/rewards.py:noise', weight: 2}}]"

    def run_of(architecture):
        changes = (
            f"model.name={tiny(architecture)}", f"data.train={write_problems(folder / 'train.jsonl', range(3))}",
            f"grader={grader}", "method.arm=grpo", f"method.group_size={GROUP}", f"problems_per_step={PROBLEMS}",
            f"sampling.max_tokens={CAP}", "sampling.temperature=1.3", "model.precision=float32", "model.lora_rank=4",
            "optimizer.learning_rate=2e-2",
        )  # fmt: skip
        if architecture not in made:
            run = train(folder / architecture, *changes, preset="smol")
            trainer = WeightHistory(run, PolicySpec(run.config, run.plan.model, run.chat_format.stop_ids)).after(42, 1)
            made[architecture] = run, run.step(42, 2), trainer
        return made[architecture]

    return run_of


def trl_gradient(config, folder, parameters, rollouts, scratch):
    model, found, functions, method = trained_model(config, folder, parameters), {}, {}, config.method
    exec(REWARDS, functions)

    class Reader(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            found.update({name: one.grad.clone() for name, one in trained_parameters(model).items()})

    arguments = GRPOConfig(
        output_dir=str(scratch), max_steps=1, num_generations=GROUP, per_device_train_batch_size=6,
        gradient_accumulation_steps=2, max_completion_length=CAP, temperature=config.sampling.temperature,
        loss_type=method.loss_type, scale_rewards=method.scale_rewards, beta=method.beta,
        mask_truncated_completions=method.mask_truncated,
        reward_weights=[one.weight for one in items_of(config.grader)],
        max_grad_norm=0.0, disable_dropout=True, gradient_checkpointing=False, bf16=False, use_cpu=True,
        save_strategy="no", report_to="none",
    )  # fmt: skip
    batch = {
        "prompt_ids": [list(one.sample.prompt_ids) for one in rollouts],
        "completion_ids": [list(one.sample.ids) for one in rollouts],
        "logprobs": None,
    }
    trainer = GRPOTrainer(
        model,
        [functions["length"], functions["noise"]],
        arguments,
        train_dataset=Dataset.from_dict({"prompt": ["unused"] * PROBLEMS}),
        processing_class=AutoTokenizer.from_pretrained(folder),
        rollout_func=lambda *_: batch,
        callbacks=[Reader()],
    )
    # TRL takes its reference from the adapters that it is given. The run's were zero when training began.
    for name, parameter in model.named_parameters():
        if ".lora_B.ref." in name:
            parameter.data.zero_()
    with mock.patch("sys.stdout"):
        trainer.train()
    return found


CASES = [
    *(
        ("llama", loss_type, scaling, beta, loss_type == "dapo" or scaling == "none")
        for loss_type, scaling, beta in product(("grpo", "dapo", "dr_grpo"), ("group", "batch", "none"), (0.0, 0.5))
    ),
    *(
        (architecture, "grpo", "group", 0.0, False)
        for architecture in ("qwen2", "qwen3", "gemma2", "gemma3_text", "gpt2")
    ),
]


@pytest.mark.parametrize(("architecture", "loss_type", "scaling", "beta", "masked"), CASES)
def test_the_gradient_is_trls(architecture, loss_type, scaling, beta, masked, sampled, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    run, step, trainer = sampled(architecture)
    if architecture == "llama":
        assert {one.grade.value is None for one in step.rollouts} == {True, False}
        assert {one.sample.finish for one in step.rollouts} == {"stop", "length"}
    chosen = {"loss_type": loss_type, "scale_rewards": scaling, "beta": beta, "mask_truncated": masked}
    config = run.config.model_copy(update={"method": run.config.method.model_copy(update=chosen)})
    trainer.backward(batch_of(step, config, trainer.reference))
    parameters = trainer.policy.parameters
    expected = trl_gradient(config, tiny(architecture), parameters, step.rollouts, tmp_path)
    ours = torch.cat([trainer.policy.gradient.value(one).flatten().cpu() for one in parameters.values()])
    assert distance(ours, torch.cat([expected[name].flatten() for name in parameters])) < 1e-4


@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
@pytest.mark.parametrize(("steps", "warmup"), [(1, 0), (10, 0), (10, 3), (7, 7), (5, 9), (150, 15)])
def test_the_learning_rates_are_transformers(schedule, steps, warmup):
    changes = [f"steps={steps}", f"optimizer.schedule={schedule}", f"optimizer.warmup_steps={warmup}"]
    config = settings.load_config(None, "smol", changes)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    theirs = get_scheduler(schedule.replace("constant", "constant_with_warmup"), optimizer, warmup, steps)
    for step in range(1, steps + 1):
        assert rate_share(config, step) == pytest.approx(theirs.get_last_lr()[0], abs=1e-15)
        optimizer.step()
        theirs.step()
