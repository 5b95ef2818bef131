"""Each recipe in examples/, on a tiny model that sometimes gets it right."""

import shutil
import subprocess
import sys

import pytest
from harness import ROOT
from scripted import scripted_model, write_rows

from rshd import api
from rshd.train.task import stored_prompter

SMALL = {"model.name": "model", "steps": 2, "problems_per_step": 2, "method.group_size": 6, "sampling.max_tokens": 8}


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    def trained(name, says, settings):
        scripted_model(tmp_path / "model", says)
        shutil.copytree(ROOT / "examples" / name, tmp_path, dirs_exist_ok=True)
        run = api.run("params.yaml", settings=SMALL | {"method.rounds": 1} | settings, out="run")
        report = api.audit(run, "updates", api.AuditOptions(graders=("rewards.py",) * bool(run.config.user_functions)))
        assert report.verdict == "passed", report.open_checks
        assert run.seal.seeds["42"]["parameter_delta_l2"] > 0
        return run, list(api.records(run, "rollout"))

    monkeypatch.chdir(tmp_path)
    return trained


def test_gsm8k_reports_the_true_accuracy_beside_a_format_reward(recipe, tmp_path):
    sums = [{"question": f"Add {n} and {34 - n}.", "answer": f"{n} + {34 - n} = 34\n#### 34"} for n in range(10, 14)]
    files = {
        "data.train": write_rows(tmp_path / "a.jsonl", *sums[:2]),
        "data.eval": write_rows(tmp_path / "b.jsonl", *sums[2:]),
    }
    answers = ["\\boxed{34}", "\\boxed{35}"]
    says = {"\n": ["<think>Adding.</think>", *answers], "<think>Adding.</think>": answers}
    run, rollouts = recipe("gsm8k", says, files | {"evaluation.samples": 8})
    assert {(row["value"], row["mark"]) for row in rollouts} == {(0, "fail"), (0.5, "fail"), (1, "pass"), (1.5, "pass")}
    metrics, last = run.seal.seeds["42"], [row for row in api.records(run, "evaluate") if row["step"] == 2]
    assert 0 < metrics["eval_pass_rate"] == sum("{34}" in row["text"] for row in last) / 16 < 1
    assert metrics["reward.thinks_first.mean"] == sum("<think>" in row["text"] for row in rollouts) / 24
    assert metrics["reward_mean"] == pytest.approx(metrics["pass_rate"] + metrics["reward.thinks_first.mean"] / 2)


def test_countdown_has_its_prefill_in_every_attempt_and_its_own_screen(recipe, tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples/countdown/puzzles.py"])
    assert len(set(printed.splitlines())) == 2000
    write_rows(tmp_path / "puzzles.jsonl", {"prompt": "Make 7 from 1, 2, 3.", "numbers": [1, 2, 3], "goal": 7})
    attempts = ["<answer>2*3+1</answer>", "<answer>1+2+3</answer>", "No."]
    run, rollouts = recipe("countdown", {"<think>": attempts, "\n": ["Try 1 + (3 * 2).", "Multiply first."]}, {})
    assert {(row["value"], row["mark"]) for row in rollouts} == {(1, "pass"), (0.1, "fail"), (0, "fail")}
    plain, replay = stored_prompter(run).decode(
        [next(api.records(run, one))["prompt_ids"] for one in ("rollout", "replay")]
    )
    assert plain.startswith("Puzzle: Make 7") and plain.endswith("</answer>.\nSolution: <think>")
    assert replay == f"Keep this in mind, without mentioning it: Multiply first.\n\n{plain}"
    assert {(note.text, note.reason) for note in api.notes(run, "leaked")} == {
        ("Try 1 + (3 * 2).", "it holds a solution")
    }


def test_code_earns_the_share_of_its_tests_that_pass(recipe):
    right = "```python\ndef second_largest(v): return ([None] * 2 + sorted(set(v)))[-2]\n```"
    partly, cheat = "```python\ndef second_largest(v): return None\n```", "```python\nraise SystemExit\n```"
    _, rollouts = recipe("unit-tests", {"\n": [right, partly, cheat]}, {"data.train.limit": 1, "problems_per_step": 1})
    assert {(row["text"], row["value"]) for row in rollouts} == {(right, 1), (partly, 1 / 3), (cheat, 0)}


def test_dr_grpo_follows_its_schedule_and_is_held_to_its_reference(recipe, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", {"problem": "Add 30 and 4.", "answer": "34"})
    settings = {"data.train": data, "data.eval": None, "steps": 4, "optimizer.warmup_steps": 1}
    run, _ = recipe("dr-grpo", {"\n": ["\\boxed{34}", "\\boxed{35}"]}, settings | {"optimizer.learning_rate": 0.02})
    updates = list(api.records(run, "update"))
    assert [row["learning_rate"] for row in updates] == pytest.approx([0, 0.02, 0.015, 0.005])
    assert run.seal.seeds["42"]["kl"] > 0 == run.seal.seeds["42"]["updates_stalled"]
    assert all(len(row["scored"]) == 12 for row in updates)
