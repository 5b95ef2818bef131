import json

import pytest
from harness import ROOT, cli, command, commit_all, fingerprint, git
from projects import new_project

from rshd.dvc import figures, scaffold
from rshd.plan import settings


def unrolled(folder):
    return list(settings.read_mapping(folder / "dvc.yaml")["vars"][1]["unrolled"])


def test_the_repository_is_the_project_that_init_writes(tmp_path):
    new_project(tmp_path)
    for name in ("dvc.yaml", "params.yaml", ".dvcignore", *scaffold.DEFAULTS):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), name
    assert set((tmp_path / ".gitignore").read_text().split()) <= set((ROOT / ".gitignore").read_text().split())


def test_the_checked_in_metrics_are_those_of_a_run(diagnostic_run, tmp_path):
    figures.write_metrics(diagnostic_run, tmp_path / "metrics")
    figures.write_curves(diagnostic_run, tmp_path / "steps.csv")
    made = {path.name: json.loads(path.read_text()) for path in tmp_path.glob("metrics/*")}
    assert sorted(made) == ["mean.json", "seed-42.json", "seed-43.json", "seed-44.json"]
    for name, metrics in made.items():
        assert json.loads((ROOT / "metrics" / name).read_text()) == metrics

    def numbers(path):
        return [float(cell) for line in path.read_text().split()[1:] for cell in line.split(",")]

    assert numbers(ROOT / "plots/steps.csv") == numbers(tmp_path / "steps.csv")


@pytest.mark.parametrize("preset", settings.PRESETS)
def test_params_mean_the_preset_and_hold_the_keys_that_are_swept(preset, tmp_path):
    new_project(tmp_path, "--preset", preset)
    blanks = ["model.name=mine", "data.train=mine.csv"] * (preset == "standard")
    config = settings.load_config(None, preset, blanks)
    assert settings.load_config(tmp_path / "params.yaml", None, blanks) == config
    assert len(unrolled(tmp_path)) == min(config.steps, 8)
    values = settings.read_mapping(tmp_path / "params.yaml")
    assert {"seeds", "steps", "problems_per_step"} <= values.keys()
    assert {"arm", "group_size", "replays", "rounds", "lift_clip", "distill_weight"} <= values["method"].keys()
    assert {"learning_rate", "weight_decay"} <= values["optimizer"].keys()
    assert "temperature" in values["sampling"]
    assert config.task == "diagnostic" or {"name", "tuning", "lora_rank"} <= values["model"].keys()
    level = "updates" if config.task == "diagnostic" else "rules"
    assert f"audit_level: {level}" in (tmp_path / "dvc.yaml").read_text()


def test_the_first_commit_needs_no_git_user_and_leaves_other_files_alone(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}", raising=False)
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "private.jsonl").write_text("{}")
    new_project(folder)
    assert git(folder, "log", "--format=%an") == "rshd init"
    assert git(folder, "status", "--short") == "?? private.jsonl"
    assert "user" not in (folder / ".git/config").read_text()


def test_an_existing_repository_keeps_its_history_and_its_ignores(repository):
    (repository / ".gitignore").write_bytes(b"/runs/\r\n*.log")
    head = commit_all(repository)
    assert "yours to commit" in cli("init", ".").stdout
    assert git(repository, "rev-parse", "HEAD") == head
    assert (repository / ".gitignore").read_bytes().startswith(b"/runs/\r\n*.log\n/dvc-out/\n")


@pytest.mark.parametrize(
    "name",
    [
        "params.yaml",
        "acceptance.yaml",
        "dvc.yaml",
        "metrics/mine.json",
        "plots/steps.csv",
        ".github/workflows/rshd.yml",
    ],
)
def test_a_file_of_the_users_is_never_overwritten(name, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("stages: {}\n")
    before = fingerprint(tmp_path)
    done = cli("init", tmp_path, "--github", "--unroll", 2)
    assert done.returncode == 2
    assert "move it away" in done.stderr
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("option", [("--preset", "huge"), ("--unroll", -1), ("--audit-level", "deep")])
def test_a_bad_option_makes_no_folder(option, tmp_path):
    assert cli("init", tmp_path / "demo", *option).returncode == 2
    assert not (tmp_path / "demo").exists()


def test_without_git_init_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install git" in cli("init", tmp_path / "demo").stderr
    assert not (tmp_path / "demo").exists()


def test_unrolling_again_changes_only_that(tmp_path):
    new_project(tmp_path / "fresh", "--unroll", 12, "--audit-level", "files")
    folder = new_project(tmp_path / "old", "--unroll", 0, "--audit-level", "files").path
    mine = ("    always_changed: true\n", "    always_changed: true\n    deps: [train.jsonl] # mine\n", 1)
    (folder / "dvc.yaml").write_text((folder / "dvc.yaml").read_text().replace(*mine))
    before = fingerprint(folder)
    assert cli("init", folder).returncode == 2
    assert cli("init", folder, "--preset", "smol", "--unroll", 12).returncode == 2
    assert fingerprint(folder) == before
    assert cli("init", folder, "--unroll", 12).returncode == 0
    assert (folder / "dvc.yaml").read_text() == (tmp_path / "fresh/dvc.yaml").read_text().replace(*mine)
    assert {name for name, _ in fingerprint(folder).items() - before.items()} == {"dvc.yaml"}


def test_the_next_command_works_where_the_environment_is_not_activated(tmp_path):
    project = new_project(tmp_path / "other")
    bare = {"PATH": "/usr/bin:/bin"}
    output = project.call(*command("init", tmp_path / "it's new"), **bare)
    line = output.splitlines()[1].strip()
    assert "Running stage 'check'" in project.call("sh", "-c", f"{line} check", **bare)
