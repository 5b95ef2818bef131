"""Whole runs of a tiny transformers model."""

import json
import math
import shutil

import pytest
import torch
from harness import as_options, cli, commit_all, public_data, train
from transformers import AutoModelForCausalLM

from rshd import api
from rshd.plan import planning, settings
from rshd.plan.parent import final_checkpoint
from rshd.schemas.errors import Refused
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.trainer import trained_weights
from rshd.train import runner
from rshd.train.task import stored_prompter


def plain_loss(model, step, temperature):
    """The method's formulas, one unbatched forward pass at a time."""

    def logprobs(prompt, ids):
        logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1] / temperature
        return logits.log_softmax(-1)[range(len(ids)), ids]

    grpo = []
    for group in step.groups().values():
        rewards = torch.tensor([float(rollout.grade.passed) for rollout in group.rollouts])
        gains = (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-6)
        for rollout, gain in zip(group.rollouts, gains, strict=True):
            grpo.append(-gain * logprobs(rollout.sample.prompt_ids, rollout.sample.ids).mean())
    aux = []
    for round_ in (1, 2):
        for decision in step.decisions(round_):
            if decision.outcome == "admitted":
                replay = step.replays(round_)[decision.place][decision.picked].sample
                student = logprobs(step.groups()[decision.position].rollouts[0].sample.prompt_ids, replay.ids)
                aux.append(-(logprobs(replay.prompt_ids, replay.ids) - student).clamp(0, 2).detach() * student)
    return torch.stack(grpo).mean(), torch.cat(aux).mean()


@pytest.mark.parametrize(("optimizer", "budget"), [("sgd", 64), ("adamw", 4096)])
def test_two_updates_equal_plain_transformers_and_torch(optimizer, budget, text_settings, tiny_model, tmp_path):
    changes = ("model.tuning=full", "model.precision=float64", "data.eval=null", "method.distill_weight=5")
    changes += (f"optimizer.name={optimizer}", f"token_budget={budget}", "optimizer.epsilon=1e-3")
    changes += ("optimizer.learning_rate=1e-3", "problems_per_step=5")
    run = train(tmp_path / "run", *text_settings, *changes, preset="smol")
    model = AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float64).eval()
    start = {name: tensor.detach().clone() for name, tensor in model.named_parameters()}
    options = {"eps": 1e-3, "weight_decay": 0.0} if optimizer == "adamw" else {}
    reference = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[optimizer](model.parameters(), lr=1e-3, **options)
    for number in (1, 2):
        step = run.step(42, number)
        grpo, aux = plain_loss(model, step, run.config.sampling.temperature)
        assert aux > 1e-3
        assert (step.update.loss_grpo, step.update.loss_aux) == pytest.approx((grpo.item(), aux.item()), abs=1e-4)
        reference.zero_grad()
        (grpo + 5 * aux).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        assert step.update.gradient_norm == pytest.approx(norm, 1e-4)
        reference.step()
    expected = dict(model.named_parameters())
    found = trained_weights(weights.load(final_checkpoint(run, 42)))
    assert weights.distance(expected, found) < 1e-4 * weights.distance(expected, start)
    assert run.seal.seeds["42"]["parameter_delta_l2"] == pytest.approx(weights.distance(expected, start), 1e-4)


def test_every_kind_of_note_is_kept_with_its_reason(text_run):
    notes = [json.loads(line) for line in cli("notes", text_run.path, "--json").stdout.splitlines()]
    metrics = text_run.seal.seeds["42"]
    assert len(notes) == metrics["notes_written"] == metrics["notes_admitted"] + metrics["notes_rejected"]
    assert {"admitted", "no_gain", "malformed"} <= {note["outcome"] for note in notes}
    assert all(note["reason"] for note in notes)
    assert len(list(api.notes(text_run, "rejected"))) == metrics["notes_rejected"]


def test_model_text_cannot_drive_the_terminal(text_run):
    controls = set(map(chr, range(32))) - {"\n", "\t"}
    assert any(controls & set(note.text) for note in api.notes(text_run))
    assert not controls & set(cli("notes", text_run.path).stdout)


def test_a_step_with_nothing_to_learn_from_passes_the_gate_and_says_so(text_settings, repository):
    (repository / "never.py").write_text("def score(completions, **columns):\n    return [0.0] * len(completions)\n")
    (repository / "note.txt").write_text("{{ problem }} went wrong in: {{ response }}\n")
    commit_all(repository)
    changes = ("grader=never.py:score", "prompts.note=note.txt", "steps=1", "sampling.max_tokens=1")
    run = train(repository / "run", *text_settings, *changes, preset="smol")
    assert set(run.plan.source.tracked.values()) == {"never.py", "note.txt"}
    assert run.config.prompts.note == "{{ problem }} went wrong in: {{ response }}"
    assert int(weights.load(final_checkpoint(run, 42))["steps"]) == 1
    done = cli("gate", run.path)
    assert done.returncode == 0
    assert "1 of 1 update(s) had nothing to learn from" in done.stdout
    assert "rollouts were cut off" in done.stdout


def test_held_out_sets_keep_their_own_graders_and_are_never_pooled(text_settings, tmp_path):
    held_out = next(one for one in text_settings if one.startswith("data.eval")).partition("=")[2]
    sets = f"data.eval={{own: {held_out}, strict: {{path: {held_out}, grader: exact}}}}"
    changes = (sets, "method.arm=grpo", "steps=3", "evaluation.every=2", "evaluation.split_by=level")
    run = train(tmp_path / "run", *text_settings, *changes, preset="smol")
    metrics, rows = run.seal.seeds["42"], list(api.records(run, "evaluate"))
    assert sorted({row["step"] for row in rows}) == [0, 2, 3]
    last = [row for row in rows if (row["step"], row["set"]) == (3, "own")]
    assert metrics["eval.own.pass_rate"] == sum(row["mark"] == "pass" for row in last) / 6 > 0
    assert metrics["eval.own.pass_at_k"] == len({row["position"] for row in last if row["mark"] == "pass"}) / 3
    solved = {row["position"] for row in rows if (row["step"], row["set"], row["mark"]) == (0, "own", "pass")}
    assert metrics.get("eval.own.base_solved.problems", 0) == len(solved)
    assert (metrics["eval.strict.pass_rate"], metrics["eval.own.level=1.problems"]) == (0, 2)
    assert "eval_pass_rate" not in metrics


def test_a_child_run_starts_from_its_parents_weights(text_run, text_settings, tmp_path):
    child = train(tmp_path / "run", *text_settings, f"parent={text_run.path}", "steps=1", "seeds=7", preset="smol")
    assert child.plan.parent == text_run.seal_sha256
    assert child.step(7, 1).rollouts[0].weights_sha256 == text_run.step(42, 2).update.weights_after
    changes = (*text_settings, f"parent={text_run.path}", "model.lora_rank=2")
    done = cli("run", "--preset", "smol", *as_options(changes), "--out", tmp_path / "other")
    assert (done.returncode, "another base model, tuning or adapter shape" in done.stderr) == (2, True)


def test_match_tokens_plans_enough_grpo_steps(text_run, text_settings):
    changes = [*text_settings, "method.arm=grpo", f"method.match_tokens={text_run.path}"]
    metrics = text_run.seal.seeds["42"]
    generated = metrics["tokens_rollout"] + metrics["tokens_note"] + metrics["tokens_replay"]
    steps = planning.resolve(settings.load_config(None, "smol", changes)).steps
    assert steps == math.ceil(generated / (metrics["tokens_rollout"] / 2)) > 2


@pytest.mark.parametrize("key", ["grader", "model.name"])
def test_an_input_edited_under_a_run_is_noticed(key, text_settings, tmp_path):
    value = next(one for one in text_settings if one.startswith(f"{key}=")).partition("=")[2]
    original, colon, function = value.partition(":")
    copy = tmp_path / original.rpartition("/")[2]
    (shutil.copytree if key == "model.name" else shutil.copy)(original, copy)
    config = settings.load_config(None, "smol", [*text_settings, f"{key}={copy}{colon}{function}"])
    run = planning.start(config, tmp_path / "run")
    with (copy / "config.json" if key == "model.name" else copy).open("a") as file:
        file.write("\n")
    with pytest.raises(Refused, match=r"changed after the run was planned|is not the planned one"):
        runner.advance(run, runner.RunOptions())


@pytest.mark.parametrize(
    "name",
    ["gsm8k_train.jsonl", "gsm8k_test.jsonl", "gsm8k_test_verl.parquet", "math500_part.jsonl", "mmlu_pro_part.jsonl"],
)
def test_public_data_trains_a_step_with_no_settings(name, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": 8192}
    (folder / "config.json").write_text(json.dumps(config))
    small = ("steps=1", "problems_per_step=2", "method.group_size=2", "sampling.max_tokens=16", "data.eval=null")
    run = train(tmp_path / "run", f"model.name={folder}", f"data.train={public_data(name)}", *small, preset="smol")
    assert api.audit(run).verdict == "passed"
    prompter = stored_prompter(run)
    sampled = [row["prompt_ids"] for stage in ("rollout", "note", "replay") for row in api.records(run, stage)]
    assert not any("<<" in text for text in prompter.decode(sampled[:4]))


def test_an_unmodified_trl_reward_function_trains_on_csv_and_audits(tiny_model, repository):
    (repository / "data.csv").write_text("prompt,answer,width\nCount to 3.,007,3\nCount to 4.,NA,4\n")
    (repository / "reward.py").write_text(
        "def reward(prompts, completions, answer, width, **kwargs):\n"
        "    texts = [completion[0]['content'] for completion in completions]\n"
        "    assert set(answer) <= {'007', 'NA'}\n"
        "    return [None if len(t) % 7 == 0 else len(t) % int(w) / 2 for t, w in zip(texts, width)]\n"
    )
    changes = ("data.train=data.csv", "grader=reward.py:reward", "data.eval=null", "sampling.max_tokens=24", "steps=1")
    run = train(repository / "run", f"model.name={tiny_model}", *changes, "grading.threshold=1", preset="smol")
    grades = {(row["mark"], row["value"]) for row in api.records(run, "rollout")}
    assert {("pass", 1.0), ("fail", 0.5), ("skipped", None)} <= grades
    assert cli("audit", run.path).returncode == 3
    assert cli("audit", run.path, "--grader", "reward.py:reward").returncode == 0
