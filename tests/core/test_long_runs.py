"""A long run survives its grader and its surroundings, and gives nothing away."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest
from harness import as_options, cli, command, commit_all, train

from rshd import api
from rshd.plan import base_model, planning, settings
from rshd.receipts import layout, source
from rshd.receipts.run import Run

SMALL = "steps=2", "problems_per_step=2", "data.eval.limit=4", "method.rounds=1", "method.group_size=4"
# `fault(n)` is called before the grader's nth call.
GRADER = """
import os, signal

def score(completions, answer, **kwargs):
    with open({calls!r}, "a") as file:
        file.write("x")
        n = file.tell()
    {fault}
    return [float(len(text + a) % 2) for text, a in zip(completions, answer)]
"""


def with_grader(folder, fault="pass", *changes):
    folder.mkdir(exist_ok=True)
    (folder / "g.py").write_text(GRADER.format(calls=str(folder.parent / "calls"), fault=fault))
    return [*SMALL, f"grader={folder}/g.py:score", *changes]


def planned(out, changes):
    return planning.start(settings.load_config(None, "control", changes), out)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return train(folder / "run", *with_grader(folder / "code"), preset="control")


@pytest.mark.parametrize(
    "fault",
    [
        "if n % 5 == 0: raise RuntimeError('busy')",
        "if n in (6, 7): os.kill(os.getpid(), signal.SIGKILL)",
        "while n == 6: pass",
        "if 9 <= n < 15: raise ValueError('an outage that ends')",
    ],
)
def test_a_passing_failure_leaves_no_trace(fault, unbroken, tmp_path):
    run = train(tmp_path / "run", *with_grader(tmp_path / "code", fault, "grading.timeout=0.1"), preset="control")
    assert run.seal.content_sha256 == unbroken.seal.content_sha256


@pytest.mark.parametrize("failure", ["raise ValueError('down')", "raise ConnectionError", "while True: pass"])
def test_a_lasting_failure_stops_the_run_until_it_is_over(failure, unbroken, tmp_path):
    fault = f"if n > 7 and not os.path.exists({str(tmp_path / 'mended')!r}):\n        {failure}"
    changes = with_grader(tmp_path / "code", fault, "grading.timeout=0.02")
    done = cli("run", "--preset", "control", *as_options(changes), "--out", tmp_path / "run")
    assert (done.returncode, "keeps failing" in done.stderr, "rshd resume" in done.stderr) == (2, True, True)
    (tmp_path / "mended").touch()
    assert cli("resume", tmp_path / "run").returncode == 0
    assert Run(tmp_path / "run").seal.content_sha256 == unbroken.seal.content_sha256


def test_a_failure_that_repeats_is_recorded_without_any_secret(repository, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-from-the-environment")
    fault = "import local_keys\n    if answer[0][0] in '23': raise ValueError(os.environ['JUDGE_KEY'] + local_keys.KEY)"
    changes = with_grader(repository / "code", fault, "problems_per_step=8")
    (repository / "code/local_keys.py").write_text("KEY = 'sk-from-a-file'")
    (repository / ".gitignore").write_text("local_keys.py\n")
    commit_all(repository)
    run = train(repository / "run", *changes, preset="control")
    assert run.seal.seeds["42"]["grader_errors"] > 0
    assert not [path for path in run.path.rglob("*") if path.is_file() and b"sk-from" in path.read_bytes()]
    assert list(run.plan.source.uncopied) == [f"{source.GRADERS}local_keys.py"]
    assert (run.path / layout.SOURCE / source.GRADERS / "g.py").is_file()
    report = api.audit(run, options=api.AuditOptions(graders=("code/g.py",)))
    assert report.verdict == "passed" and [one.status for one in report.checks if one.tie == "grader"] == ["passed"]


@pytest.mark.parametrize(
    ("name", "open_checks"),
    [
        ("source/user/graders/g.py", {"1.12", "2.4"}),
        ("inputs/eval-test.jsonl", {"1.12", "2.2", "2.4", "2.10", "2.12", "2.13"}),
        ("inputs/train.jsonl", {"1.12", "2.2", "2.4", "2.5", "2.12", "2.13", "4.4"}),
    ],
)
def test_what_is_withheld_is_not_checked_and_the_rest_is(name, open_checks, repository):
    changes = with_grader(repository / "code")
    commit_all(repository)
    run = train(repository / "run", *changes, preset="control")
    (run.path / name).unlink()
    own = api.AuditOptions(graders=("code/g.py:score",), repo=repository)
    report = api.audit(run.path, "updates", replace(own, graders=()) if name.endswith(".py") else own)
    assert (report.verdict, {one.number for one in report.open_checks}) == ("incomplete", open_checks)
    assert next(one.status for one in report.checks if one.number == "4.3") == "passed"
    assert api.audit(run.path, "rules", own).verdict == ("passed" if name.endswith(".py") else "incomplete")
    assert cli("report", run.path, "--out", "r.html").returncode == cli("show", run.path).returncode == 0


def test_resume_after_the_project_moved_and_its_data_changed(unbroken, tmp_path):
    changes = with_grader(
        tmp_path / "old", "pass", f"model.name={tmp_path}/old/model", f"data.train={tmp_path}/old/d.csv"
    )
    shutil.copytree(base_model.locate(base_model.CONTROL, None), tmp_path / "old/model")
    (tmp_path / "old/d.csv").write_text("prompt,answer\nArrange 1 1 like the fox.,1 1\n")
    planned(tmp_path / "old/runs/a", changes)
    shutil.copytree(tmp_path / "old/runs/a", tmp_path / "theirs/deep/a")
    new = (tmp_path / "old").rename(tmp_path / "new")
    (new / "d.csv").write_text("changed")
    assert cli("resume", new / "runs/a").returncode == 0
    assert "--grader" in cli("resume", tmp_path / "theirs/deep/a").stderr
    own = shutil.copy(new / "g.py", tmp_path / "theirs/mine.py")
    assert cli("resume", tmp_path / "theirs/deep/a", "--grader", own, "--model", new / "model").returncode == 0
    assert Run(tmp_path / "theirs/deep/a").seal.content_sha256 == Run(new / "runs/a").seal.content_sha256


def test_resume_writes_nothing_beside_the_run_and_follows_the_umask(tmp_path):
    run, before = planning.start(settings.load_config(None, None, ["seeds=1"]), tmp_path / "run"), os.umask(0o027)
    (run.path / layout.STAGING).mkdir()
    (run.path / ".DS_Store").touch()
    assert "delete it" in cli("resume", run.path).stderr
    (run.path / ".DS_Store").unlink()
    touched = tmp_path.stat().st_mtime_ns
    try:
        assert cli("resume", run.path).returncode == 0
    finally:
        os.umask(before)
    assert tmp_path.stat().st_mtime_ns == touched and api.audit(run, "files").verdict == "passed"
    assert {path.stat().st_mode & 0o777 for path in run.path.glob("seed-1/*/*/*")} == {0o640}


def test_after_an_upgrade_the_printed_command_finishes_the_run(unbroken, tmp_path, monkeypatch):
    run = planned(tmp_path / "run", with_grader(tmp_path / "code", "print('grading')"))
    installed = source.package_files()
    monkeypatch.setattr(source, "package_files", lambda: installed | {"rshd/new.py": tmp_path / "code/g.py"})
    printed = cli("resume", run.path).stderr.strip().rpartition("finish it with: ")[2]
    # Its reader leaves at once, which stops neither the run nor a grader that prints.
    subprocess.run(f"{printed.replace(' -B ', ' ')} 2>&1 | true", shell=True, check=True)
    assert run.seal.content_sha256 == unbroken.seal.content_sha256 and api.audit(run, "files").verdict == "passed"


def test_a_run_needs_no_stderr_at_all(tmp_path):
    subprocess.run(
        f"{shlex.join(command('run', '--seeds', 1, '--out', tmp_path / 'run'))} 2>&-", shell=True, check=True
    )
    assert api.audit(tmp_path / "run").verdict == "passed"


def test_a_long_stage_tells_its_progress_rate_and_time_left(tmp_path, monkeypatch):
    monkeypatch.setattr("rshd.stages.meter.QUIET_SECONDS", 0)
    said = cli(
        "run", "--preset", "control", *as_options(with_grader(tmp_path / "code")), "--out", tmp_path / "run"
    ).stderr
    for stage, what in (
        ("rollout", "tokens read or sampled"),
        ("rollout", "calls of the .*"),
        ("update", "tokens scored"),
    ):
        line = rf"step 1, stage {stage}: (\d+) of up to (\d+) {what}, [\d.]+ a second, up to \d:\d\d:\d\d left"
        done, total = re.findall(line, said)[-1]
        assert done == total
