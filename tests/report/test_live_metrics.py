import csv
import json
import socket

import pytest
from harness import cli, fingerprint
from unfinished import cut

from rshd import api
from rshd.metrics.steps import finished_steps
from rshd.plan import planning, settings
from rshd.schemas.errors import Refused
from rshd.train import runner
from rshd.train.loggers import LiveMetrics, Logger


def history(folder, name):
    with (folder / "plots/metrics" / f"{name}.tsv").open() as file:
        return [(int(step), float(value)) for step, value in list(csv.reader(file, delimiter="\t"))[1:]]


def test_each_step_is_logged_and_nothing_else_is_touched(repository, tmp_path, monkeypatch):
    from dvc.repo import Repo

    Repo.init(str(repository)).close()
    (repository / "dvc.yaml").write_text("stages: {}\n")
    before, attempts = fingerprint(repository), []
    # With a token, DVCLive would post every step to Studio.
    monkeypatch.setenv("DVC_STUDIO_TOKEN", "test")
    monkeypatch.setenv("DVC_STUDIO_REPO_URL", "https://example.invalid/repo")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **options: attempts.append(address) or [])
    facts = json.loads(cli("run", "--out", tmp_path / "run", "--live", tmp_path / "live", "--json").stdout)
    for seed, metrics in facts["seeds"].items():
        folder = tmp_path / "live" / facts["id"] / f"seed-{seed}"
        steps, admitted = zip(*history(folder, "notes/admitted"), strict=True)
        assert steps == (1, 2, 3) and sum(admitted) == metrics["notes_admitted"]
        latest = json.loads((folder / "metrics.json").read_text())
        assert (latest["step"], latest["train"]["parameter_delta_l2"]) == (3, metrics["parameter_delta_l2"])
    assert attempts == [] and fingerprint(repository) == before
    assert api.audit(tmp_path / "run", "files").verdict == "passed"


@pytest.mark.parametrize("keep_rows", ["", "true"])
def test_a_resumed_run_has_each_step_once(text_run, tmp_path, monkeypatch, keep_rows):
    monkeypatch.setenv("DVCLIVE_RESUME", keep_rows)
    LiveMetrics(text_run, tmp_path / "unbroken", [Logger.DVCLIVE])
    run = cut(text_run, tmp_path / "run", "step-0002/replay-1")
    LiveMetrics(run, tmp_path / "resumed", [Logger.DVCLIVE])
    assert cli("resume", run.path, "--live", tmp_path / "resumed").returncode == 0
    assert fingerprint(tmp_path / "resumed") == fingerprint(tmp_path / "unbroken")
    ((seed, metrics),) = text_run.seal.seeds.items()
    rates = history(tmp_path / "resumed" / run.plan.id / f"seed-{seed}", "eval/test/pass_rate")
    assert rates == [(0, metrics["eval_pass_rate_before"]), (2, metrics["eval_pass_rate"])]


def test_a_folder_inside_the_run_is_refused(diagnostic_run):
    with pytest.raises(Refused, match="inside the run"):
        LiveMetrics(diagnostic_run, diagnostic_run.path / "live", [Logger.DVCLIVE])
    assert not (diagnostic_run.path / "live").exists()


def test_tensorboard_and_wandb_get_each_step_once(text_settings, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name, value in {
        "MODE": "offline",
        "ERROR_REPORTING": "false",
        "CACHE_DIR": tmp_path,
        "CONFIG_DIR": tmp_path,
    }.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    changes = *text_settings, "method.arm=grpo", f"grader=[math, '{text_settings[3].partition('=')[2]}']"
    run = planning.start(settings.load_config(None, "smol", changes), tmp_path / "run")
    runner.advance(run, runner.RunOptions(), lambda slot: slot.step < 2)
    done = cli("resume", run.path, "--live", tmp_path / "live", "--log", "tensorboard", "--log", "wandb")
    assert done.returncode == 0 and all(
        f"{name} " in done.stderr for name in ("reward_mean", "reward.score.mean", "entropy")
    )
    folder, steps = tmp_path / "live" / run.plan.id / "seed-42", finished_steps(run, 42)
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    for tag, metric in (
        ("train/reward_mean", "reward_mean"),
        ("rewards/score", "reward.score.mean"),
        ("train/entropy", "entropy"),
    ):
        assert [(one.step, one.value) for one in events.Scalars(tag)] == [
            (n, pytest.approx(steps[n][metric])) for n in (1, 2)
        ]
    (stored,) = folder.glob("wandb/offline-run-*/*.wandb")
    assert all(repr(one["entropy"]).encode() in stored.read_bytes() for one in steps[1:])
