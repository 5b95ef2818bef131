"""DVC restores and blesses its outputs, so none of them may stand in for the evidence."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from projects import VERDICTS

from rshd.dvc import copies

RECORDS = "seed-42/step-0001/admit-1/records.jsonl"


def flatter(path):
    path.write_text(path.read_text().replace('"no_gain"', '"admitted"', 1))


def test_a_tampered_run_fails_and_leaves_no_old_verdict(project):
    assert project.verdicts == list(VERDICTS)
    ids = project.ids
    flatter(project.run.path / RECORDS)
    output = project.dvc("repro", code=255)
    assert "failed to reproduce 'audit'" in output
    assert RECORDS in output
    assert project.verdicts == ["dvc-out/audit.json"]
    assert json.loads((project.path / "dvc-out/audit.json").read_text())["verdict"] == "failed"
    assert project.ids == ids


@pytest.mark.parametrize("edit", [lambda text: text[:100], lambda text: text.replace('"steps": 1', '"steps": 2')])
def test_a_tampered_plan_is_not_replaced_by_a_new_run(project, edit):
    run = project.run
    (run.path / "plan.json").write_text(edit((run.path / "plan.json").read_text()))
    assert project.cli("stage", "check").returncode == 0
    assert (project.path / "dvc-out/key").read_text() == run.plan.key
    assert project.cli("stage", "audit", "--level", "files").returncode == 1


def test_an_edited_copy_is_restored_or_if_dvc_has_blessed_it_fails(project):
    flatter(project.path / "dvc-out/run" / RECORDS)
    project.repro()
    assert copies.first_difference(project.run.path, project.path / "dvc-out/run") is None
    flatter(project.path / "dvc-out/run" / RECORDS)
    project.dvc("commit", "--force")
    output = project.dvc("repro", code=255)
    assert f"dvc-out/run/{RECORDS} is not as in" in output
    assert not project.verdicts
    project.dvc("repro", "--force", "--single-item", "seal")
    assert copies.first_difference(project.run.path, project.path / "dvc-out/run") is None


def test_a_missed_criterion_fails_the_pipeline_and_is_in_the_reports(project):
    (project.path / "acceptance.yaml").write_text("criteria:\n  - {name: learnt, metric: pass_rate, min: 0.99}\n")
    assert "failed to reproduce 'gate'" in project.dvc("repro", code=255)
    failed = ElementTree.parse(project.path / "dvc-out/gate.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["learnt"]
    assert "Gate failed" in (project.path / "dvc-out/gate.md").read_text()


@pytest.mark.parametrize("harm", [RECORDS, "receipt.json", "plan.json"])
def test_a_pulled_run_that_is_not_whole_stays_out_of_runs(project, harm):
    shutil.rmtree(project.path / "runs")
    (project.path / "dvc-out/run" / harm).unlink()
    assert "not a whole run" in project.cli("stage", "plan").stderr
    assert project.ids == {project.run.plan.id}
