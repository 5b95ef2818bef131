import os
import subprocess
import sys

import datasets
import pandas
import pytest

from rshd import api


def test_run_notes_audit_and_gate(repository):
    run = api.run(settings={"seeds": [7], "steps": 1, "method.arm": "rshd"}, out="run")
    metrics = api.open_run("run").seal.seeds["7"]
    assert len(list(api.notes(run, "admitted"))) == metrics["notes_admitted"] > 0
    report = api.audit(run, "updates")
    assert report.verdict == "passed"
    assert api.gate(run, report=report).passed
    with pytest.raises(api.Refused, match="exists"):
        api.run(out="run")


@pytest.mark.parametrize("stage", ["rollout", "note", "screen", "replay", "admit", "update", "evaluate"])
def test_records_load_into_pandas_and_datasets(stage, text_run):
    rows = list(api.records(text_run, stage))
    assert len(pandas.DataFrame(rows)) == len(datasets.Dataset.from_list(rows)) == len(rows) > 0


def test_a_data_frame_gives_the_sealed_pass_rate(text_run):
    frame = pandas.DataFrame(api.records(text_run, "rollout"))
    assert (frame["mark"] == "pass").mean() == text_run.seal.seeds["42"]["pass_rate"]


def test_reading_a_run_needs_neither_torch_nor_the_network(text_run, tmp_path):
    """The guard is installed in every Python process that starts, the graders' workers included."""
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    (tmp_path / "criteria.yaml").write_text("require: {commit: false, clean: false}")
    run = str(text_run.path)
    commands = [
        ["show", run],
        ["notes", run],
        ["diff", run, run],
        ["gate", run, "--criteria", "criteria.yaml"],
        ["report", run, "--out", "report.html"],
        ["audit", run, "--level", "files"],
        ["audit", run, "--grader", text_run.config.grader],
    ]
    script = f"""
import sys
def offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit("the network was used")
sys.addaudithook(offline)
import rshd.api
from rshd.cli.app import build_app
for command in {commands!r}:
    assert not build_app()(command, standalone_mode=False), command
"""
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
