import json
import shutil
from xml.etree import ElementTree

import pytest
from forger import reissue
from harness import cli, train

from rshd.plan import settings
from rshd.receipts import layout


@pytest.fixture
def gate(diagnostic_run, tmp_path, monkeypatch):
    """Runs the gate under these criteria, and gives the exit code and the failed checks."""
    monkeypatch.chdir(tmp_path)

    def run(criteria, *arguments, folder=diagnostic_run.path):
        (tmp_path / "acceptance.yaml").write_text(criteria)
        done = cli("gate", folder, "--json", *arguments)
        checks = json.loads(done.stdout)["checks"] if done.stdout else []
        return done.returncode, {check["name"]: check["detail"] for check in checks if not check["passed"]}

    return run


def test_bounds_per_seed_and_over_seeds(gate, diagnostic_run):
    spread = diagnostic_run.seal.summary["notes_rejected"]
    assert spread.min < spread.mean
    assert gate(f"criteria: [{{metric: notes_rejected, over: mean, min: {spread.mean}}}]") == (0, {})
    code, failed = gate(f"criteria: [{{metric: notes_rejected, min: {spread.mean}}}]")
    assert (code, "for seed 4" in failed["notes_rejected"]) == (1, True)
    assert gate("criteria: [{metric: notes_rejected, over: std, max: 0}]")[0] == 1


@pytest.mark.parametrize(
    "criterion",
    [
        "{metric: notes_admited, min: 0}",
        "{metric: eval_pass_rate, over: mean, min: 0}",
        "{metric: rshd-grpo.eval.test.pass_rate.low, over: comparison, min: -1}",
        "{metric: notes_admitted, min: {float32: 0}}",
    ],
)
def test_what_cannot_be_looked_up_fails(criterion, gate):
    assert gate(f"criteria: [{criterion}]")[0] == 1


@pytest.mark.parametrize("criteria", ["", "criteria: [{metric: updates}]", "require: {levl: rules}", "criterion: []"])
def test_bad_criteria_are_refused_and_leave_no_old_verdict(criteria, gate, tmp_path):
    assert gate("criteria: []", "--junit", "gate.xml")[0] == 0
    assert gate(criteria, "--junit", "gate.xml")[0] == 2
    assert not (tmp_path / "gate.xml").exists()


def test_a_deeper_level_needs_an_audit_of_this_very_seal(gate, diagnostic_run, tmp_path):
    def audit(run, *arguments):
        (tmp_path / "audit.json").write_text(cli("audit", run.path, "--json", *arguments).stdout)
        return gate("require: {level: samples}", "--audit", "audit.json")

    assert audit(diagnostic_run, "--level", "rules")[1] == {"audit": "expected level samples, found rules"}
    other = train(tmp_path / "other", "seeds=1", "steps=1")
    assert "expected a report on seal" in audit(other, "--level", "samples")[1]["audit"]
    assert "spot check" in audit(diagnostic_run, "--level", "samples", "--sample", "1")[1]["audit"]
    assert audit(diagnostic_run, "--level", "updates") == (0, {})


def test_requirements_on_signature_precision_and_task(gate):
    code, failed = gate("require: {verified: [signature], precision: [float32], task: text}")
    assert (code, list(failed)) == (1, ["verified signature", "precision", "task"])


def test_the_run_must_match_the_checkout(gate, tmp_path):
    params = shutil.copy(settings.preset_path("diagnostic"), tmp_path / "params.yaml")
    assert gate("criteria: []", "--checkout", params) == (0, {})
    params.write_text(params.read_text().replace("0.06", "0.07"))
    assert gate("criteria: []", "--checkout", params) == (1, {"checkout": "differs in optimizer.learning_rate"})


def test_a_seal_with_edited_metrics_fails(gate, diagnostic_run, tmp_path):
    seal = shutil.copytree(diagnostic_run.path, tmp_path / "run") / "receipt.json"
    values = json.loads(seal.read_text())
    values["predicate"]["seeds"]["42"]["notes_admitted"] += 1
    seal.write_text(json.dumps(values))
    code, failed = gate("criteria: []", folder=seal.parent)
    assert (code, list(failed)) == (1, ["files"])


def test_junit_and_markdown_keep_text_as_text(gate, tmp_path):
    gate('criteria: [{name: "<b>|\\e[31m", metric: updates, max: 0}]', "--junit", "a.xml", "--markdown", "a.md")
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["<b>|\\x1b[31m"]
    assert r"| \<b\>\|\\x1b\[31m | **FAIL** |" in (tmp_path / "a.md").read_text()


def inflated(run, out):
    return reissue(run, out, seeds={seed: one | {"pass_rate": 0.99} for seed, one in run.seal.seeds.items()})


def test_with_no_audit_given_the_gate_makes_it(gate, diagnostic_run, tmp_path):
    assert gate("require: {level: samples}", "--level", "files") == (0, {})
    code, failed = gate("require: {level: rules}", folder=inflated(diagnostic_run, tmp_path / "forged").path)
    assert (code, "metric pass_rate" in failed["audit"]) == (1, True)


def test_by_default_the_gate_fails_what_it_can_prove_false(gate, diagnostic_run, text_run, tmp_path):
    anywhere = "require: {commit: false, clean: false}"
    for number, run in enumerate((diagnostic_run, text_run)):
        assert gate(anywhere, folder=run.path) == (0, {})
        forged = inflated(run, tmp_path / f"forged-{number}").path
        assert "metric pass_rate" in gate(anywhere, folder=forged)[1]["audit"]


def unfailed(report):
    report["checks"] = [one for one in report["checks"] if one["status"] == "passed"]


def optional(report):
    for check in report["checks"]:
        check |= {"required": False} | ({} if check["status"] == "passed" else {"status": "not_checked"})


@pytest.mark.parametrize("change", [lambda report: report.update(verdict="passed"), unfailed, optional])
def test_an_edited_audit_of_a_forged_run_does_not_pass(change, gate, diagnostic_run, tmp_path):
    forged = inflated(diagnostic_run, tmp_path / "forged").path
    change(report := json.loads(cli("audit", forged, "--json").stdout))
    (tmp_path / "audit.json").write_text(json.dumps(report | {"verdict": "passed"}))
    assert list(gate("require: {level: rules}", "--audit", "audit.json", folder=forged)[1]) == ["audit"]


@pytest.mark.parametrize(
    ("options", "edits", "said"),
    [([], {"level": "samples"}, "check 3.1"), (["--level", "samples", "--step", 1], {"sampled": False}, "spot check")],
)
def test_an_audit_is_no_deeper_or_wider_than_its_checks(options, edits, said, gate, diagnostic_run, tmp_path):
    report = json.loads(cli("audit", diagnostic_run.path, "--json", *options).stdout)
    (tmp_path / "audit.json").write_text(json.dumps(report | edits))
    assert said in gate("require: {level: samples}", "--audit", "audit.json")[1]["audit"]


def test_every_run_of_a_comparison_is_held_to_the_requirements(gate, diagnostic_run, tmp_path):
    baseline = train(tmp_path / "grpo", "method.arm=grpo")
    criteria = "require: {level: rules, commit: false, clean: false}"
    assert gate(criteria, "--against", "grpo") == (0, {})
    forged = inflated(baseline, tmp_path / "forged").path
    for name, run in (("first.json", diagnostic_run.path), ("second.json", forged)):
        (tmp_path / name).write_text(cli("audit", run, "--json").stdout)
    for audits in ([], ["--audit", "first.json"], ["--audit", "second.json", "--audit", "first.json"]):
        assert list(gate(criteria, "--against", "forged", *audits)[1]) == ["audit of forged"]


def test_arms_that_start_from_different_weights_are_not_compared(diagnostic_run, tmp_path):
    common = "seeds=42,43", "steps=1", f"parent={diagnostic_run.path}"
    one, other = (train(tmp_path / arm, *common, f"method.arm={arm}") for arm in ("rshd", "grpo"))
    assert cli("compare", one.path, other.path).returncode == 0
    swapped = reissue(
        one, tmp_path / "swapped", files={layout.parent_weights(43): one.input(layout.parent_weights(42))}
    )
    done = cli("compare", swapped.path, other.path)
    assert (done.returncode, "start seed 43 from different weights" in done.stderr) == (2, True)
