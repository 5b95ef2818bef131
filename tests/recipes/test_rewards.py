"""Rewards as TRL means them, and pass or fail only where that is clear."""

import json

import pytest
from harness import as_options, cli, train
from scripted import scripted_model, write_rows

from rshd import api
from rshd.plan.settings import shipped
from rshd.schemas.config import GradingConfig
from rshd.schemas.graders import GraderItem
from rshd.schemas.problem import Message, Problem
from rshd.stages.tasks.graders.grader import Grader, Response
from rshd.stages.tasks.workers.pool import Workers

FUNCTIONS = """
def shorter(completion_ids, **kwargs):
    return [-len(ids) / 10 for ids in completion_ids]

def shaped(completions, **kwargs):
    return [float(text.startswith("<think>")) for text in completions]

def summed(completions, answer, **kwargs):
    return [text.startswith("<think>") + (a in text) for text, a in zip(completions, answer)]

def listed(solution_str, ground_truth):
    return any(one in solution_str for one in ground_truth["any"])
"""
THOUGHT, ANSWERS = "<think>Adding.</think>", ["\\boxed{34}", "\\boxed{35}"]


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewards")
    (folder / "r.py").write_text(FUNCTIONS)
    scripted_model(folder / "model", {"\n": [THOUGHT, *ANSWERS], THOUGHT: ANSWERS})
    for name, number in (("train", 4), ("test", 5)):
        write_rows(folder / f"{name}.jsonl", {"problem": f"Add {number} and {34 - number}.", "answer": "34"})
    return folder


@pytest.fixture
def settings(common, monkeypatch):
    monkeypatch.chdir(common)
    return (
        "model.name=model", "data.train=train.jsonl", "data.eval=test.jsonl",
        "problems_per_step=2", "evaluation.samples=32", "sampling.max_tokens=6", "optimizer.learning_rate=0.01",
        "method.arm=grpo",
    )  # fmt: skip


@pytest.mark.parametrize("grader", ["r.py:shorter", "r.py:summed", "[math, 'r.py:shaped']"])
def test_a_reward_rises_and_gives_no_pass_rate_unless_a_pass_is_defined(grader, settings, tmp_path):
    run = train(tmp_path / "run", *settings, f"grader={grader}", "steps=6", preset="smol")
    metrics = run.seal.seeds["42"]
    assert metrics["eval.test.reward_mean"] > metrics["eval.test.reward_mean_before"] + (
        0.02 if "shorter" in grader else 0.5
    )
    assert not [name for name in metrics if "pass_rate" in name or "pass_at_k" in name]
    shown = cli("show", run.path).stdout
    assert "reward_mean" in shown and "entropy" in shown and "no pass rate" in shown
    assert ("reward.shaped.mean" in shown) == grader.startswith("[")
    assert cli("audit", run.path, "--level", "updates", "--grader", "r.py").returncode == 0
    assert cli("report", run.path, "--out", tmp_path / "r.html").returncode == 0
    page = (tmp_path / "r.html").read_text()
    assert "Held-out mean reward (test) went from" in page and "Training pass rate <span" not in page


@pytest.mark.parametrize(
    ("grader", "advice"), [("r.py:summed", "grading.threshold"), ("[math, 'r.py:shaped']", "grading.pass_by")]
)
def test_rshd_does_not_guess_what_a_pass_is(grader, advice, settings, tmp_path):
    changes = as_options([*settings, f"grader={grader}", "method.arm=rshd"])
    done = cli("run", "--preset", "smol", *changes, "--out", tmp_path / "run")
    assert (done.returncode, advice in done.stderr, list(tmp_path.glob("run/*/step-0001/*"))) == (2, True, [])


def test_arms_without_a_pass_rate_are_compared_by_reward(settings, tmp_path):
    changes = *settings, "steps=1", "data.eval={path: test.jsonl, grader: 'r.py:summed'}", "method.rounds=1"
    runs = [train(tmp_path / arm, *changes, f"method.arm={arm}", preset="smol").path for arm in ("rshd", "grpo")]
    (contrast,) = json.loads(cli("compare", *runs, "--json").stdout)["contrasts"]
    assert contrast["metric"] == "eval.test.reward_mean"


def test_notes_without_a_reference_are_said_not_to_be_screened(settings, repository, common):
    truth = {"ground_truth": {"any": ["34", "thirty-four"]}}
    data = write_rows(repository / "a.jsonl", {"prompt": [{"role": "user", "content": "Sum?"}], "reward_model": truth})
    changes = f"model.name={common / 'model'}", f"data.train={data}", f"grader={common}/r.py:listed", "data.eval=null"
    run = train(repository / "run", *settings, *changes, "method.arm=rshd", "steps=1", preset="smol")
    metrics = run.seal.seeds["42"]
    assert 0 < metrics["pass_rate"] < 1 and metrics["notes_not_screened"] == metrics["notes_written"] > 0
    assert "notes were not screened" in cli("show", run.path).stdout
    (repository / "a.yaml").write_text((shipped("acceptance")).read_text().replace("clean: true", "clean: false"))
    assert api.gate(run, "a.yaml").passed


def test_trls_own_functions_give_trls_values(tmp_path):
    made = {
        "accuracy": "rewards.accuracy_reward",
        "reasoning": "rewards.reasoning_accuracy_reward",
        "shape": "rewards.think_format_reward",
        "cosine": "rewards.get_cosine_scaled_reward(max_len=10)",
        "overlong": "rewards.get_soft_overlong_punishment(8, 4)",
        "repetition": "rewards.get_repetition_penalty_reward(2)",
    }
    source = "from trl import rewards\n" + "".join(f"{name} = {value}\n" for name, value in made.items())
    (tmp_path / "theirs.py").write_text(source)
    exec(source, functions := {})
    texts = ["<think>a</think> \\boxed{\\frac{1}{2}}", "\\boxed{0.5}", "<think>b</think> \\boxed{3}", "<think>"]
    ids = [(1, 2), (1, 2, 1, 2, 1, 2), tuple(range(9)), (5,)]
    items = tuple(GraderItem(name=f"{tmp_path}/theirs.py:{name}", weight=0.5) for name in made)
    with Workers(1) as workers:
        grader = Grader(items, GradingConfig(pass_by="accuracy", timeout=30), workers)
        for solution in ("$\\frac12$", "no formula"):
            turn = Message(role="system", content="Think.")
            problem = Problem(prompt="Half?", answer="1/2", context=(turn,), columns={"solution": solution})
            (grades,) = grader.grade([(problem, list(map(Response, texts, ids)))])
            chats = [[{"role": "assistant", "content": text}] for text in texts]
            given = {"completions": chats, "completion_ids": list(map(list, ids)), "solution": [solution] * 4}
            expected = {name: functions[name](**given) for name in made}
            assert {name: [grade.items[name] for grade in grades] for name in made} == expected
            sums = [sum(filter(None, row)) / 2 for row in zip(*expected.values(), strict=True)]
            assert [grade.value for grade in grades] == pytest.approx(sums)
    assert {grade.mark for grade in grades} == {"skipped"}


def test_a_function_sees_the_thought_and_no_control_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    says = {"\n": [THOUGHT], THOUGHT: ["<|im_start|>"], "<|im_start|>": ["\\boxed{34}"], "\\boxed{34}": ["<|im_end|>"]}
    scripted_model(tmp_path / "model", says | {"<|im_end|>": ["\\boxed{35}"]}, end="<|endoftext|>")
    (tmp_path / "r.py").write_text(f"def seen(solution_str): return solution_str == {THOUGHT + ANSWERS[0]!r}")
    data = write_rows(tmp_path / "a.jsonl", {"problem": "Sum?", "answer": "34"})
    changes = "model.name=model", f"data.train={data}", "model.thinking=true", "steps=1", "method.arm=grpo"
    run = train(tmp_path / "run", *changes, "grader=[math, 'r.py:seen']", preset="smol")
    assert run.seal.seeds["42"]["reward_mean"] == 2 and not run.config.data.eval
