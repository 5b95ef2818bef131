"""Each way of stopping leaves a readable run, says what to do, and resumes to the content of an unbroken run."""

import errno
import json
import os
import signal
from pathlib import Path

import pytest
import torch
from harness import as_options, cli, fingerprint, train

from rshd.plan import planning, settings
from rshd.receipts.run import Run
from rshd.stages.policy.train import objective
from rshd.stages.policy.train.trainer import Trainer
from rshd.train import runner


def failing(monkeypatch, owner, name, call, failure):
    """From its `call`-th use on, the function first does `failure`."""
    real, calls = getattr(owner, name), iter(range(1, 10**9))

    def wrapper(*arguments):
        if next(calls) >= call:
            failure()
        return real(*arguments)

    monkeypatch.setattr(owner, name, wrapper)


def throw(error):
    def failure():
        raise error

    return failure


STOPS = {
    "ctrl-c": (Trainer, "step", 5, lambda: os.kill(os.getpid(), signal.SIGINT), 130, "stopped"),
    "sigterm": (Trainer, "sample", 8, lambda: os.kill(os.getpid(), signal.SIGTERM), 143, "stopped"),
    "full disk": (os, "fsync", 40, throw(OSError(errno.ENOSPC, "No space left on device")), 2, "the disk is full"),
    "gpu memory": (Trainer, "backward", 3, throw(torch.OutOfMemoryError("CUDA out of memory")), 2, "--token-budget"),
    "cpu memory": (Trainer, "backward", 3, lambda: torch.empty(2**60, dtype=torch.uint8), 2, "--token-budget"),
}


@pytest.fixture
def foreground():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("stop", STOPS)
def test_a_stopped_run_resumes(stop, diagnostic_run, repository, foreground):
    *where, code, advice = STOPS[stop]
    run = planning.start(settings.load_config(overrides=["checkpoint_every=3"]), repository / "run")
    with pytest.MonkeyPatch.context() as patch:
        failing(patch, *where)
        done = cli("resume", run.path)
    assert done.returncode == code
    assert advice in done.stderr.splitlines()[-1]
    assert f"rshd resume {run.path}" in done.stderr
    finished = fingerprint(run.path)
    assert json.loads(cli("show", run.path, "--json").stdout)["seeds"]["42"]["updates"] >= 1
    assert cli("notes", run.path).stdout
    assert cli("gate", run.path).returncode == 1
    assert cli("resume", run.path).returncode == 0
    assert finished.items() <= fingerprint(run.path).items()
    assert Run(run.path).seal.content_sha256 == diagnostic_run.seal.content_sha256
    assert sorted(path.name for path in repository.iterdir()) == [".git", "run"]


def test_adam_resumes_from_checkpoint_or_records_across_an_epochs_edge(text_settings, tmp_path):
    changes = [*text_settings, "steps=4", "checkpoint_every=2", "data.eval=null", "method.rounds=1"]
    unbroken = train(tmp_path / "unbroken", *changes, preset="smol")
    run = planning.start(settings.load_config(None, "smol", changes), tmp_path / "run")
    for last in (1, 3):
        runner.advance(run, runner.RunOptions(), lambda slot, last=last: slot.step <= last)
    assert cli("resume", run.path).returncode == 0
    assert run.seal.content_sha256 == unbroken.seal.content_sha256


def test_a_lower_budget_changes_no_bit(text_run, text_settings, tmp_path):
    run = planning.start(settings.load_config(None, "smol", [*text_settings, "checkpoint_every=9"]), tmp_path / "run")
    runner.advance(run, runner.RunOptions(), lambda slot: slot.step <= 1 or slot.stage == "rollout")
    assert cli("resume", run.path, "--token-budget", "32").returncode == 0
    assert run.receipt(run.slots()[-1]).predicate.environment.token_budget == 32
    assert run.seal.content_sha256 == text_run.seal.content_sha256


def test_a_non_finite_loss_stops_the_run_before_it_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(objective, "grpo_terms", lambda logprobs, *_: logprobs * torch.inf)
    done = cli("run", "--out", tmp_path / "run")
    assert (done.returncode, "not finite" in done.stderr) == (2, True)
    assert Run(tmp_path / "run").slots()[-1].stage == "admit"


def test_a_grader_that_crashes_on_everything_stops_the_run_until_mended(text_settings, tmp_path):
    (tmp_path / "reward.py").write_text(
        f"def reward(completions, **columns):\n"
        f"    return [float(open({str(tmp_path / 'score')!r}).read())] * len(completions)\n"
    )
    changes = (*text_settings, f"grader={tmp_path}/reward.py:reward", "steps=1")
    done = cli("run", "--preset", "smol", *as_options(changes), "--out", tmp_path / "run")
    assert (done.returncode, "keeps failing" in done.stderr, "FileNotFoundError" in done.stderr) == (
        2,
        True,
        True,
    )
    Path(tmp_path / "score").write_text("1")
    assert cli("resume", tmp_path / "run").returncode == 0


def test_a_run_whose_checkpoints_cannot_fit_is_refused_at_the_start(text_settings, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    done = cli("run", "--preset", "smol", *as_options(text_settings), "--out", tmp_path / "run")
    assert (done.returncode, "raise checkpoint_every" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
