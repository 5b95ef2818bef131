"""A language model, with the user's own data and grader, under DVC."""

import json
import shutil

import pytest
from harness import commit_all, git, train, write_problems
from projects import WITHOUT_TORCH, Project, importing_torch, new_project

from rshd.dvc import figures
from rshd.plan import settings
from rshd.receipts.run import Run


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.fixture(scope="module")
def text_repro(text_settings, tiny_model, tmp_path_factory):
    """Model, data and grader lie in the project, under relative paths."""
    folder = tmp_path_factory.mktemp("text-project") / "project"
    config = settings.load_config(None, "smol", text_settings)
    shutil.copytree(tiny_model, folder / "model")
    shutil.copy(config.grader.rpartition(":")[0], folder / "reward.py")
    shutil.copy(config.data.train.path, folder / "train.jsonl")
    (folder / "held-out").mkdir()
    write_problems(folder / "held-out/test.jsonl", range(5, 8))
    own = ("model.name=model", "grader=reward.py:score", "data.train=train.jsonl", "data.eval=held-out", "steps=1")
    overrides = (*text_settings, *own)
    project = new_project(folder, "--preset", "smol", "--unroll", 1, settings=overrides)
    return project, project.repro(PYTHONPROFILEIMPORTTIME="1"), overrides


def test_a_language_model_project(text_repro, tmp_path, monkeypatch):
    """One test, since each worker that ran a part of it would train the model again."""
    original, output, overrides = text_repro
    project = Project(shutil.copytree(original.path, tmp_path / "project"))
    first = project.run
    assert "passed at level rules" in output
    assert "update@1" in importing_torch(output)
    assert not importing_torch(output) & WITHOUT_TORCH
    assert "eval_pass_rate" in (project.path / "metrics/seed-42.json").read_text()
    assert {(slot.stage, slot.round) for slot in first.slots()} >= {("admit", 2), ("evaluate", 0)}
    monkeypatch.chdir(project.path)
    assert train(tmp_path / "direct", *overrides, preset="smol").seal.content_sha256 == first.seal.content_sha256

    (project.path / "__pycache__").mkdir(exist_ok=True)
    for leaving in ("__pycache__/reward.cpython-311.pyc", ".reward.py.swp", "reward.py~"):
        (project.path / leaving).write_text("left over")
    assert project.keeps_its_run()
    row = '{"problem": "What is 90 + 3?", "answer": "93", "level": 0}\n'
    for name, text in {"train.jsonl": row, "held-out/test.jsonl": row, "model/config.json": "\n"}.items():
        append(project.path / name, text)
        assert not project.keeps_its_run(), name
        git(project.path, "checkout", "--", name)
    assert project.keeps_its_run()

    # HEAD is an experiment's baseline, not the code that runs.
    project.cli("init", ".", "--unroll", 0)
    commit_all(project.path)
    append(project.path / "reward.py", "# edited\n")
    project.dvc("exp", "run", "--temp", "--name", "edited", "audit")
    (edited,) = (Run(project.path / "runs" / name) for name in project.ids - {first.plan.id})
    assert edited.plan.source_sha256 != first.plan.source_sha256
    assert edited.plan.source.differences == ("reward.py differs from the commit",)
    assert edited.input("source/user/graders/reward.py").endswith(b"# edited\n")

    # A dirty run fails the gate, and committing is enough to get a clean one.
    project.dvc("exp", "apply", "edited")
    assert project.run.path == edited.path
    assert "Gate failed: clean." in project.dvc("repro", code=255)
    commit_all(project.path)
    assert not project.keeps_its_run()


def test_rewards_that_are_neither_pass_nor_fail_have_their_figures(text_settings, tmp_path):
    (tmp_path / "r.py").write_text("def score(data_source, solution_str, ground_truth):\n    return 0.5\n")
    changes = f"grader={tmp_path / 'r.py'}:score", "method.arm=grpo", "steps=1", "sampling.max_tokens=2"
    run = train(tmp_path / "run", *text_settings, *changes, preset="smol")
    figures.write_metrics(run, tmp_path / "metrics")
    figures.write_curves(run, tmp_path / "steps.csv")
    written = json.loads((tmp_path / "metrics/mean.json").read_text())
    assert (written["reward_mean"], written["eval.test.reward_mean"], "pass_rate" in written) == (0.5, 0.5, False)
    assert (tmp_path / "steps.csv").read_text().splitlines()[1].startswith("1,,")
