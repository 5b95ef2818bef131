import json
import shutil
import subprocess

import pytest
from harness import ROOT, cli
from projects import new_project

from rshd.dvc import documents, origin, places
from rshd.plan import settings

COMMIT = "a" * 40


def steps(folder):
    return settings.read_mapping(folder / places.WORKFLOW)["jobs"]["gate"]["steps"]


def script(folder, name):
    return "bash", "-e", "-c", next(step["run"] for step in steps(folder) if step.get("name") == name)


def from_git(url, **more):
    return json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}, **more})


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            from_git("https://me:secret@example.invalid/a/rshd.git?token=secret"),
            "https://example.invalid/a/rshd.git@{}",
        ),
        (from_git("https://secret@example.invalid:8443/rshd"), "https://example.invalid:8443/rshd@{}"),
        (from_git("ssh://me@example.invalid/a", subdirectory="b"), "ssh://git@example.invalid/a@{}#subdirectory=b"),
        (from_git("https://example.invalid/${{secrets.KEY}}"), ""),
        (from_git("file:///home/me/rshd"), ""),
        (json.dumps({"url": "https://example.invalid/secret/rshd.whl", "archive_info": {}}), ""),
        (json.dumps({"url": "file:///home/me/rshd", "dir_info": {"editable": True}}), ""),
        (None, ""),
    ],
)
def test_the_requirement_holds_no_credential_and_no_machine_path(record, expected):
    assert origin.requirement(record) == (expected and f"rshd @ git+{expected.format(COMMIT)}")


def test_workflows_are_clean_under_actionlint(tmp_path):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH; conda-forge has it")
    (tmp_path / "empty.yml").write_text(documents.workflow(""))
    (tmp_path / "filled.yml").write_text(documents.workflow(origin.requirement(from_git("https://example.invalid/a"))))
    done = subprocess.run(["actionlint", *tmp_path.iterdir(), ROOT / places.WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_repository_reports_as_a_project_does(tmp_path):
    new_project(tmp_path, "--github")
    assert steps(ROOT)[-2:] == steps(tmp_path)[-2:]
    assert [steps(folder)[-3]["run"] for folder in (ROOT, tmp_path)] == ["make repro", "dvc repro"]


def test_the_install_step_never_asks_an_index_for_rshd(tmp_path):
    project = new_project(tmp_path / "project", "--github")
    (tmp_path / "python").write_text('#!/bin/sh\nprintf "<%s>" "$@"\n')
    (tmp_path / "python").chmod(0o755)
    install, path = script(project.path, "Install"), f"{tmp_path}:/usr/bin:/bin"
    for bare in ("", "rshd", "rshd==0.1.0"):
        assert project.call(*install, code=1, PATH=path, RSHD_REQUIREMENT=bare).startswith("::error::Set RSHD_")
    wanted = origin.requirement(from_git("https://example.invalid/a"))
    assert project.call(*install, PATH=path, RSHD_REQUIREMENT=wanted) == f"<-m><pip><install><{wanted}>"


def test_the_summary_is_the_gates_verdict_or_a_failure(project, tmp_path):
    assert cli("init", project.path, "--github").returncode == 0
    assert steps(project.path)[-1]["with"]["path"].split() == project.verdicts
    project.call(*script(project.path, "Summary"), GITHUB_STEP_SUMMARY=str(tmp_path / "passed"))
    assert (tmp_path / "passed").read_text().startswith("## Gate passed")
    project.cli("stage", "check")
    project.call(*script(project.path, "Summary"), GITHUB_STEP_SUMMARY=str(tmp_path / "stopped"))
    assert (tmp_path / "stopped").read_text().startswith("## Gate failed")
