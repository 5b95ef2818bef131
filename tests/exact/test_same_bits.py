"""Small runs have one content, which is pinned here, however they are made. benchmarks/exact/ has the long version."""

import pytest
from harness import cli, train
from ways import AVX2, NO_VECTORS, Way

from rshd.receipts.run import Run

DIAGNOSTIC = "8a4873771fee46df10c17e2b4c053ba3276bb71f08c62b4c1ff6427f680bee4e"
# Several packs a step, LoRA's merged weights in the second, and a step without a checkpoint.
CONTROL = (
    "steps=2", "problems_per_step=20", "data.eval.limit=8", "model.tuning=lora", "optimizer.name=adamw",
    "optimizer.learning_rate=0.01", "method.arm=untested", "method.rounds=1",
)  # fmt: skip
CONTROL_CONTENT = "34f393b642e4c49ce37f50db95e05a73de2db5f5b0300bc02e7dfd8d9a65f5a0"

WAYS = {
    "two threads and a small budget": Way(threads=2, budget=48),
    "AVX2 and a large budget": Way(budget=8192, instructions=AVX2),
    "no vector instructions": Way(instructions=NO_VECTORS),
    "three processes": Way(processes=3),
}


def test_the_diagnostics_content_and_the_gate_that_pins_it(diagnostic_run, tmp_path):
    assert diagnostic_run.seal.content_sha256 == DIAGNOSTIC
    for content, code in ((DIAGNOSTIC, 0), ("a" + DIAGNOSTIC[1:], 1)):
        (tmp_path / "criteria.yaml").write_text(f"require: {{content_sha256: '{content}'}}")
        assert cli("gate", diagnostic_run.path, "--criteria", tmp_path / "criteria.yaml").returncode == code


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    return train(tmp_path_factory.mktemp("control") / "run", *CONTROL, preset="control")


def test_the_control_tasks_content(control):
    metrics = control.seal.seeds["42"]
    assert control.seal.content_sha256 == CONTROL_CONTENT
    assert (metrics["updates_unmoved"], metrics["logprob_drift"]) == (0, 0)
    assert metrics["distilled_tokens"] > 1024


@pytest.mark.parametrize("name", WAYS)
def test_another_way_gives_the_same_content(name, tmp_path):
    assert WAYS[name].train(tmp_path / "run", "control", CONTROL)["content_sha256"] == CONTROL_CONTENT


def test_killed_resumed_another_way_and_audited_a_third(tmp_path):
    Way(instructions=AVX2).train_until_killed(tmp_path / "run", "control", CONTROL, "seed-42/step-0002/rollout")
    assert not Run(tmp_path / "run").sealed
    assert Way(processes=2, budget=64).resume(tmp_path / "run")["content_sha256"] == CONTROL_CONTENT
    assert Way(budget=200, instructions=NO_VECTORS).audit([tmp_path / "run"])[0]["tokens"] > 5000


def test_compiled_code_gives_the_diagnostics_content_in_bfloat16(tmp_path):
    settings = "seeds=42", "steps=1", "model.precision=bfloat16", "optimizer.name=adamw"
    compiled = Way(compiled=True).train(tmp_path / "compiled", "diagnostic", settings)
    assert compiled["content_sha256"] == train(tmp_path / "eager", *settings).seal.content_sha256
