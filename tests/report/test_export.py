import json
import shutil

import pytest
import torch
from harness import cli, train
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast
from unfinished import cut

from rshd.schemas.problem import Message
from rshd.train.task import stored_problems, stored_prompter


def exported(run, out, *options):
    done = cli("export", run.path, "--out", out, *options)
    assert done.returncode == 0, done.stderr
    return out


@torch.no_grad()
def logprobs(model, run, seed, step):
    """The model's, and the recorded ones, of the held-out responses sampled after a step."""
    found, recorded = [], []
    for sample in (one.sample for one in run.step(seed, step).evaluations):
        logits = model(torch.tensor([sample.prompt_ids + sample.ids])).logits[0, len(sample.prompt_ids) - 1 : -1]
        scores = (logits / run.config.sampling.temperature).log_softmax(-1)
        found += scores[range(len(sample.ids)), sample.ids].tolist()
        recorded += sample.logprobs
    return torch.tensor(found), torch.tensor(recorded)


def gap(model, run, seed):
    return torch.sub(*logprobs(model, run, seed, run.config.steps)).abs().max()


@pytest.fixture(scope="module")
def text_settings(text_settings):
    """In the precision whose log-probs are those of transformers."""
    return *text_settings, "model.precision=float32"


@pytest.fixture(scope="module")
def text_run(text_settings, tmp_path_factory):
    return train(tmp_path_factory.mktemp("exported") / "run", *text_settings, preset="smol")


@pytest.mark.parametrize("options", [(), ("--adapter",)])
def test_plain_transformers_gives_the_final_logprobs(text_run, tiny_model, tmp_path, options):
    out, seed = exported(text_run, tmp_path / "model", *options), text_run.config.seeds[0]
    assert (out / "adapter_config.json").exists() == bool(options) != (out / "model.safetensors").exists()
    assert gap(AutoModelForCausalLM.from_pretrained(out), text_run, seed) < 1e-4
    assert gap(AutoModelForCausalLM.from_pretrained(tiny_model), text_run, seed) > 0.1
    question = stored_problems(text_run)["train"][0].question
    tokenizer, messages = AutoTokenizer.from_pretrained(out), [{"role": "user", "content": question.prompt}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert tuple(prompt) == stored_prompter(text_run)._chat.encode([Message(**messages[0])], False)
    assert len({path.stat().st_mode for path in out.iterdir()}) == 1
    card = (out / "README.md").read_text(encoding="utf-8")
    assert text_run.seal_sha256 in card and text_run.plan.model.sha256 in card
    assert f"commit        {text_run.plan.commit or 'none'}" in card and str(tiny_model) not in card


def test_full_tuning_and_the_choice_of_seed(text_settings, tmp_path):
    run = train(tmp_path / "run", *text_settings, "model.tuning=full", "seeds=1,2", "steps=1", preset="smol")
    model = AutoModelForCausalLM.from_pretrained(exported(run, tmp_path / "model", "--seed", 2))
    assert gap(model, run, 2) < 1e-4 and gap(model, run, 1) > 0.1
    for options, reason in [([], "--seed"), (["--seed", 3], "--seed"), (["--seed", 1, "--adapter"], "no adapter")]:
        done = cli("export", run.path, "--out", tmp_path / "other", *options)
        assert done.returncode == 2 and reason in done.stderr


def test_a_bfloat16_base_does_not_round_the_update_away(text_settings, tiny_model, tmp_path):
    base = shutil.copytree(tiny_model, tmp_path / "base")
    AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.bfloat16).save_pretrained(base)
    small = f"model.name={base}", "optimizer.learning_rate=1e-4", "steps=1"
    run = train(tmp_path / "run", *text_settings, *small, preset="smol")
    moved, seed = base.rename(tmp_path / "moved"), run.config.seeds[0]
    merged = AutoModelForCausalLM.from_pretrained(exported(run, tmp_path / "merged", "--model", moved))
    before = AutoModelForCausalLM.from_pretrained(moved, dtype=torch.float32)
    update = gap(before, run, seed)
    adapted = PeftModel.from_pretrained(before, exported(run, tmp_path / "adapter", "--adapter", "--model", moved))
    assert max(gap(merged, run, seed), gap(adapted, run, seed)) < update / 100
    assert gap(merged.bfloat16().float(), run, seed) > update / 10


def test_it_samples_as_the_run_did(text_run, tmp_path):
    settings = json.loads((exported(text_run, tmp_path / "model") / "generation_config.json").read_text())
    assert (settings["do_sample"], settings["top_k"]) == (True, 0)
    assert settings["eos_token_id"] == list(stored_prompter(text_run).stop_ids)


def test_refusals_leave_nothing_behind(text_run, diagnostic_run, tiny_model, tmp_path, monkeypatch):
    damaged = shutil.copytree(text_run.path, tmp_path / "damaged")
    next(damaged.glob("seed-*/step-0001/rollout/packed.bin")).write_bytes(b"")
    other = shutil.copytree(tiny_model, tmp_path / "other")
    (other / "config.json").write_text((other / "config.json").read_text() + " ")
    unfinished, parent = cut(text_run, tmp_path / "unfinished", "step-0002/evaluate"), tmp_path / "exports"
    parent.mkdir()

    def disk_full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(PreTrainedTokenizerFast, "save_pretrained", disk_full)
    for run, out, options, reason in [
        (diagnostic_run.path, parent / "model", [], "diagnostic"),
        (unfinished.path, parent / "model", [], "unfinished"),
        (damaged, parent / "model", [], "packed.bin"),
        (text_run.path, parent, [], "exists"),
        (text_run.path, damaged / "model", [], "inside the run"),
        (text_run.path, parent / "model", ["--model", other], "not the planned one"),
        (text_run.path, parent / "model", ["--model", tmp_path / "absent"], "no folder"),
        (text_run.path, parent / "model", [], "No space left"),
    ]:
        done = cli("export", run, "--out", out, *options)
        assert done.returncode == 2 and reason in done.stderr
        assert list(parent.iterdir()) == [] and not (damaged / "model").exists()
