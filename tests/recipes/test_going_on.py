"""Starting from a parent or an adapter, and exporting any step."""

import json

import pytest
import torch
from forger import edit, reissue
from harness import cli, fingerprint, train
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM
from unfinished import cut

from rshd import api
from rshd.plan.parent import final_checkpoint
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused

SMALL = (
    "problems_per_step=2", "method.group_size=3", "method.rounds=1", "sampling.max_tokens=6", "sampling.note_tokens=8",
    "evaluation.samples=1", "prompts.note={{ response }}?", "prompts.replay={{ problem }}{{ note }}",
)  # fmt: skip
SCHEDULE = "optimizer.schedule=cosine", "optimizer.warmup_steps=2", "optimizer.schedule_steps=10", "method.beta=0.1"


def audited(run, **options):
    return api.audit(run, "updates", api.AuditOptions(graders=tuple(run.config.user_functions), **options))


def continued(parent, out, steps):
    done = cli("run", "--set", f"parent={parent.path}", "--set", "continue=true", "--steps", steps, "--out", out)
    assert done.returncode == 0, done.stderr
    return Run(out)


@pytest.fixture(scope="module")
def ten(text_settings, tmp_path_factory):
    changes = *text_settings, *SMALL, *SCHEDULE, "checkpoint_every=4", "evaluation.every=3"
    folder = tmp_path_factory.mktemp("ten")
    return [train(folder / f"run-{steps}", *changes, f"steps={steps}", preset="smol") for steps in (10, 6)]


def test_no_training_goes_on_at_a_rate_that_has_decayed_to_nothing(ten, tmp_path):
    with pytest.raises(Refused, match="the rate is 0 after 10 steps, but training has 11"):
        api.run(settings={"parent": str(ten[1].path), "continue": True, "steps": 5}, out=tmp_path / "past")
    parent = train(tmp_path / "parent", "seeds=1", "steps=1", "optimizer.schedule=linear")
    with pytest.raises(Refused, match=r"set optimizer\.schedule_steps"):
        api.run(settings={"parent": str(parent.path), "continue": True}, out=tmp_path / "child")


def test_six_steps_continued_by_four_are_ten_steps(ten, tmp_path):
    whole, six = ten
    before = fingerprint(six.path)
    child = continued(continued(six, tmp_path / "seven", 1), tmp_path / "ten", 3)
    for run in (child, continued(six, tmp_path / "four", 4)):
        assert final_checkpoint(run, 42).read_bytes() == final_checkpoint(whole, 42).read_bytes()
        assert run.step(42, run.config.steps).records == whole.step(42, 10).records
    assert fingerprint(six.path) == before
    report = audited(child, parent=tmp_path / "seven", ancestors=(six.path,))
    assert report.verdict == "passed" and all(one.status == "passed" for one in report.checks if one.tie == "parent")
    alone = {
        one.number: one.status for one in api.audit(child, "rules", api.AuditOptions(parent=tmp_path / "seven")).checks
    }
    assert alone["2.14"] == "partly_checked"
    for key in ("steps_before", "optimizer_steps_before"):
        lie = reissue(child, tmp_path / key, edit(child.plan, config=edit(child.config, **{key: 5})))
        assert key in api.audit(lie, "files", api.AuditOptions(parent=tmp_path / "seven")).failures[0].message


def test_a_child_with_a_fresh_optimiser_still_meets_new_problems(ten, text_settings, tmp_path):
    whole, six = ten
    child = train(tmp_path / "run", *text_settings, *SMALL, f"parent={six.path}", "steps=1", preset="smol")
    assert child.step(42, 1).rollouts == whole.step(42, 7).rollouts
    assert int(load_file(final_checkpoint(child, 42))["steps"]) == 1


def test_any_step_is_exported_even_from_a_stopped_run(ten, tmp_path):
    whole, six = ten
    stopped = cut(whole, tmp_path / "stopped", "step-0007/update")
    assert "one of its 6 step(s)" in cli("export", stopped.path, "--out", tmp_path / "none").stderr
    assert cli("export", stopped.path, "--step", 7, "--out", tmp_path / "none").returncode == 2
    assert stopped.checkpoint(layout.update_slot(42, 6)) is None
    for run, step in ((stopped, ["--step", 6]), (six, [])):
        assert cli("export", run.path, *step, "--adapter", "--out", tmp_path / f"from-{run.path.name}").returncode == 0
    one, other = (fingerprint(tmp_path / name)["adapter_model.safetensors"] for name in ("from-stopped", "from-run-6"))
    assert one == other
    rates = {step: sum(one.grade.passed for one in whole.step(42, step).evaluations) for step in (3, 6, 9, 10)}
    assert cli("export", whole.path, "--step", "best", "--adapter", "--out", tmp_path / "best").returncode == 0
    card = (tmp_path / "best/README.md").read_text()
    assert f"{max(rates, key=lambda step: (rates[step], step))} step(s)" in card and "flatters" in card


def test_a_peft_adapter_is_the_start(text_settings, tiny_model, tmp_path):
    shape = LoraConfig(
        r=3, lora_alpha=5, use_rslora=True, target_modules=["q_proj", "down_proj"], init_lora_weights=False
    )
    get_peft_model(AutoModelForCausalLM.from_pretrained(tiny_model), shape).save_pretrained(tmp_path / "adapter")
    changes = (
        *text_settings,
        *SMALL,
        f"model.adapter={tmp_path / 'adapter'}",
        "model.precision=float32",
        "method.beta=1",
    )
    run = train(tmp_path / "run", *changes, "steps=1", preset="smol")
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_model), tmp_path / "adapter")
    sample = run.step(42, 1).rollouts[0].sample
    logits = theirs(torch.tensor([sample.prompt_ids + sample.ids])).logits[0, len(sample.prompt_ids) - 1 : -1]
    assert sample.logprobs == pytest.approx(
        (logits / 0.7).log_softmax(1)[range(len(sample.ids)), sample.ids].tolist(), abs=1e-4
    )
    assert audited(run).verdict == "passed" and "model.adapter" in cli("show", run.path).stdout
    child, both = continued(run, tmp_path / "child", 1), train(tmp_path / "both", *changes, "steps=2", preset="smol")
    assert child.step(42, 1).update == both.step(42, 2).update and audited(child, parent=run.path).verdict == "passed"
    described = tmp_path / "adapter/adapter_config.json"
    described.write_text(json.dumps(json.loads(described.read_text()) | {"use_dora": True}))
    with pytest.raises(api.Refused, match="use_dora"):
        train(tmp_path / "dora", *changes, preset="smol")


def test_an_exported_adapter_of_a_mixture_of_experts_is_a_start_too(text_settings, tiny, tmp_path):
    changes = *text_settings, *SMALL, f"model.name={tiny('qwen3_moe')}", "steps=1", "data.eval=null", "method.arm=grpo"
    first = train(tmp_path / "first", *changes, "method.group_size=8", preset="smol")
    assert cli("export", first.path, "--adapter", "--out", tmp_path / "adapter").returncode == 0
    second = train(tmp_path / "second", *changes, f"model.adapter={tmp_path / 'adapter'}", preset="smol")
    update = first.step(42, 1).update
    assert second.step(42, 1).update.weights_before == update.weights_after != update.weights_before
