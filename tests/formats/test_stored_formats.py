"""Runs stored by released versions go on working with every command."""

import json
import shutil

import pytest
from harness import ROOT, cli, fingerprint, train, unpack
from released import CONTENT, EXACT, EXACT_UNFINISHED, UNFINISHED, brought

from rshd.plan.pilot import pilot_of
from rshd.plan.planning import resolve
from rshd.plan.settings import load_config
from rshd.receipts import codec, digests
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport

# The listing of each released format's JSON Schemas.
RELEASED = {
    1: "a5e5901cb42cf769d32f35e89e7fa723385a6e44ffac00468fa1ea280cedd4cb",
    2: "ec6c0d6541201ed6c36ab3b76c2d382a7fd1e529793e81a562b5baf7ea77afca",
}


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_format_has_its_fixture_and_its_schemas_never_change(number):
    assert (ROOT / f"tests/fixtures/format-{number}.tar.xz").exists()
    assert digests.of_listing(fingerprint(ROOT / f"schemas/json/format-{number}")) == RELEASED[number]


@pytest.mark.parametrize("name", CONTENT | EXACT)
def test_a_stored_run_opens_audits_and_passes_the_gate(name, stored, repository):
    run, before = stored / name, fingerprint(stored / name)
    shown = json.loads(cli("show", run, "--json").stdout)
    assert (shown["format"], shown["content_sha256"]) == ((2, EXACT[name]) if name in EXACT else (1, CONTENT[name]))
    written = sum(seed["notes_written"] for seed in shown["seeds"].values())
    assert len(cli("notes", run, "--json").stdout.splitlines()) == written
    report = AuditReport.model_validate_json(cli("audit", run, "--json", *brought(stored, name)).stdout)
    # The control task has other problems than in 0.1.0, which alone can generate that run's again.
    assert [(one.number, "install rshd 0.1.0" in one.message) for one in report.open_checks] == [("1.10", True)] * (
        name == "text"
    )
    assert cli("gate", run).returncode == name.endswith("pilot")
    assert cli("diff", run, run).returncode == 0
    assert cli("report", run, "--out", "report.html").returncode == 0
    assert fingerprint(stored / name) == before


@pytest.mark.parametrize("name", EXACT)
def test_format_2_is_repeated_bit_for_bit(name, stored, repository):
    model = [] if name.endswith("diagnostic") else ["--model", stored / "format-2/model"]
    done = cli("audit", stored / name, "--level", "updates", "--json", *model, *brought(stored, name))
    found = {one["number"]: one["status"] for one in json.loads(done.stdout)["checks"]}
    assert (done.returncode, found["2.4"], found["3.3"], found["4.3"]) == (0, "passed", "passed", "passed")
    metrics = Run(stored / name).seal.seeds["42"]
    assert (metrics["parameter_delta_l2"] > 0) != name.endswith("pilot")


def test_an_unfinished_run_of_format_2_is_audited_as_far_as_it_goes(stored, repository):
    done = cli("audit", stored / EXACT_UNFINISHED, "--level", "updates", "--json")
    found = {one["number"]: one["status"] for one in json.loads(done.stdout)["checks"]}
    assert (found["3.3"], found["4.3"]) == ("passed", "passed")
    assert found["1.6"] != "passed"


@pytest.mark.parametrize("level", ["samples", "updates"])
def test_format_1_is_never_passed_on_its_inexact_samples(level, stored):
    done = cli("audit", stored / "diagnostic", "--level", level, "--json")
    found = {one["number"]: one for one in json.loads(done.stdout)["checks"]}
    assert done.returncode == 3
    assert (found["2.10"]["status"], found["3.3"]["status"]) == ("passed", "not_checked")
    assert "inexact arithmetic of rshd 0.1.0" in found["3.3"]["message"]


def test_an_unfinished_run_opens_and_names_the_release_that_can_finish_it(stored, repository):
    run = shutil.copytree(stored / UNFINISHED, repository / "run")
    before = fingerprint(run)
    assert json.loads(cli("show", run, "--json").stdout)["seeds"]["42"]["rollouts"] == 32
    assert cli("report", run, "--out", "report.html").returncode == 0
    for command, code in (("resume", 2), ("audit", 3), ("gate", 1)):
        done = cli(command, run)
        assert done.returncode == code
        assert "install rshd 0.1.0" in done.stdout + done.stderr
    assert fingerprint(run) == before


def test_format_1_exports_and_is_a_parent(stored, repository):
    graded = stored / "graded"
    assert cli("export", graded / "math", "--model", graded / "model", "--out", "model").returncode == 0
    assert (repository / "model/model.safetensors").is_file()
    inputs = f"model.name={graded / 'model'}", f"data.train={graded / 'train.jsonl'}", "data.eval=null"
    small = "model.lora_rank=2", "steps=1", "problems_per_step=1", "method.arm=grpo", "sampling.max_tokens=4"
    child = train(repository / "child", *inputs, *small, f"parent={graded / 'math'}", preset="smol")
    assert child.step(42, 1).rollouts[0].weights_sha256 == Run(graded / "math").step(42, 2).update.weights_after
    assert cli("audit", child.path, "--level", "updates", "--parent", graded / "math").returncode == 0


def test_a_later_format_names_its_release(diagnostic_run, tmp_path):
    run = shutil.copytree(diagnostic_run.path, tmp_path / "run")
    plan = json.loads((run / "plan.json").read_text())
    plan["predicate"] |= {"format": 99, "source": {"version": "7.0"}, "unknown": True}
    (run / "plan.json").write_text(json.dumps(plan))
    for command, code in ((["show", run], 2), (["audit", run], 3), (["diff", run, run], 2)):
        done = cli(*command)
        assert (done.returncode, "install rshd 7.0" in done.stdout + done.stderr) == (code, True)


def test_the_published_cuda_run_opens_and_audits(repository):
    run = unpack("receipts/published/cuda-diagnostic.tar.xz", repository) / "cuda-diagnostic"
    published = ROOT / "receipts/published"
    assert (run / "receipt.json").read_bytes() == (published / "cuda-diagnostic.receipt.json").read_bytes()
    assert cli("audit", run).returncode == 0
    assert cli("gate", run, "--audit", published / "cuda-diagnostic.audit.json", "--level", "rules").returncode == 0


def test_an_audit_by_0_1_0_counts_only_up_to_its_rules_level(repository):
    run = unpack("receipts/published/cuda-diagnostic.tar.xz", repository) / "cuda-diagnostic"
    done = cli("gate", run, "--audit", ROOT / "receipts/published/cuda-diagnostic.audit.json", "--level", "updates")
    assert (done.returncode, "expected level updates, found rules" in done.stdout) == (1, True)


def test_the_published_pilot_has_the_plan_of_its_example_and_the_audit_of_its_seal():
    plan, seal, audit, findings = (
        (ROOT / f"receipts/published/pilot.{name}.json").read_bytes()
        for name in ("plan", "receipt", "audit", "findings")
    )
    planned = resolve(pilot_of(load_config(ROOT / "examples/pilot/params.yaml")))
    assert codec.decode_plan(plan, "plan").predicate.config == planned
    assert digests.of_bytes(plan).encode() in seal and digests.of_bytes(seal).encode() in audit
    assert json.loads(findings)["content_sha256"] == json.loads(seal)["predicate"]["content_sha256"]
