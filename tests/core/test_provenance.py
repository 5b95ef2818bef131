"""Which commit a run names, and when its source counts as dirty."""

import os
import shutil
import subprocess

import pytest
from harness import cli, command, commit_all, fingerprint, git, train

from rshd.plan import planning, settings
from rshd.receipts import digests, history, source
from rshd.schemas.errors import Refused
from rshd.train import runner


@pytest.fixture
def checkout(repository, monkeypatch):
    """The current repository, holding the package as our own checkout does."""
    folders = {package: repository / folder for package, folder in source.PACKAGES.items()}
    for folder in folders.values():
        folder.mkdir()
        (folder / "__init__.py").write_text("")
    (repository / "stages" / "admit.py").write_text("strict = True\nuniform = True\n")
    monkeypatch.setattr(source, "package_folders", lambda: folders)
    commit_all(repository)
    return repository


def found(*user):
    paths = source.package_files() | source.user_files(source.GRADERS, user)
    files = {name: path.read_bytes() for name, path in paths.items()}
    return history.provenance(paths, files, planning.workspace()), digests.of_files(files)


def test_params_locks_bytecode_and_editor_files_change_nothing(checkout):
    clean = found()
    assert (clean[0].commit, clean[0].differences) == (git(checkout, "rev-parse", "HEAD"), ())
    (checkout / "stages" / "__pycache__").mkdir()
    litter = ("__pycache__/admit.cpython-311.pyc", "admit.py~", ".admit.py.swp", ".#admit.py", "admit.py.orig")
    for name in ("params.yaml", "dvc.lock", *(f"stages/{name}" for name in litter)):
        (checkout / name).write_text("x")
    assert found() == clean


def test_changes_that_git_status_hides_are_dirty(checkout):
    _, clean = found()
    git(checkout, "update-index", "--assume-unchanged", "stages/admit.py")
    (checkout / "stages" / "admit.py").write_text("strict = False\n")
    (checkout / ".git" / "info" / "exclude").write_text("extra.py\n")
    (checkout / "stages" / "extra.py").write_text("")
    assert git(checkout, "status", "--porcelain") == ""
    provenance, digest = found()
    assert provenance.differences == ("stages/admit.py differs from the commit", "stages/extra.py is not in the commit")
    assert digest != clean


def test_a_deleted_file_is_dirty(checkout):
    (checkout / "stages" / "admit.py").unlink()
    assert found()[0].differences == ("stages/admit.py was deleted",)


def test_line_endings_are_named(checkout):
    (checkout / "stages" / "admit.py").write_bytes(b"strict = True\r\nuniform = True\r\n")
    assert "only in line endings" in found()[0].differences[0]


def test_a_grader_in_another_folder_enters_the_digest_and_is_dirty(checkout, tmp_path):
    grader = tmp_path / "reward.py"
    grader.write_text("a = 1")
    provenance, first = found(grader)
    grader.write_text("a = 2")
    assert found(grader)[1] != first
    assert provenance.differences == ("user/graders/reward.py lies outside the repository",)


@pytest.mark.parametrize("kind", ["detached", "worktree", "shallow", "sha256", "subfolder"])
def test_unusual_repositories(kind, tmp_path, monkeypatch):
    home = folder = tmp_path / "home"
    (home / "sub").mkdir(parents=True)
    git(home, "init", "-q", *(["--object-format=sha256"] if kind == "sha256" else []))
    commit_all(home)
    (home / "sub" / "reward.py").write_text("a = 1")
    commit = commit_all(home)
    if kind == "detached":
        git(home, "checkout", "-q", "--detach")
    elif kind == "worktree":
        git(home, "worktree", "add", "-q", folder := tmp_path / "linked")
    elif kind == "shallow":
        git(tmp_path, "clone", "-q", "--depth=1", home.as_uri(), folder := tmp_path / "clone")
    monkeypatch.chdir(folder / "sub" if kind == "subfolder" else folder)
    provenance, _ = found(folder / "sub" / "reward.py")
    assert provenance == history.Provenance(commit, {"user/graders/reward.py": "sub/reward.py"}, ())


def test_without_a_repository_the_run_says_so_and_the_gate_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("run", "--seeds", "1", "--steps", "1", "--out", "run")
    assert (done.returncode, "not a git repository; start one with `rshd init`" in done.stdout) == (0, True)
    gate = cli("gate", "run")
    assert (gate.returncode, gate.stdout.splitlines()[-1]) == (1, "Gate failed: commit.")


def test_without_a_first_commit(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q")
    monkeypatch.chdir(tmp_path)
    assert "make a first commit" in found()[0].differences[0]


def test_a_repository_of_another_user(repository, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "safe.directory" in found()[0].differences[0]


def test_without_git_a_run_says_so_and_audits(repository):
    def without_git(*arguments):
        return subprocess.run(command(*arguments), env=os.environ | {"PATH": ""}, capture_output=True, text=True)

    assert "there is no git program" in without_git("run", "--seeds", "1", "--steps", "1", "--out", "run").stdout
    assert without_git("audit", "run").returncode == 0


def test_no_secret_reaches_a_run(repository, monkeypatch):
    secret = "hunter" + "2-token"
    git(repository, "remote", "add", "origin", f"https://user:{secret}@example.invalid/repo.git")
    monkeypatch.setenv("HF_TOKEN", secret)
    run = train(repository / "run", "seeds=1", "steps=1")
    assert not any(secret.encode() in (run.path / name).read_bytes() for name in fingerprint(run.path))


def test_source_edited_under_a_run_stops_it_until_it_is_put_back(checkout):
    run = planning.start(settings.load_config(overrides=["seeds=1"]), checkout / "run")
    edited = checkout / "stages" / "admit.py"
    with pytest.raises(Refused, match=r"rshd/stages/admit\.py changed after the run was planned"):
        runner.advance(run, runner.RunOptions([lambda slot, metrics: slot.step == 1 and edited.write_text("")]))
    assert cli("resume", run.path).returncode == 2
    assert not run.sealed
    shutil.copy(run.path / "source/rshd/stages/admit.py", edited)
    assert cli("resume", run.path).returncode == 0
