"""Runs stored by released versions go on working with every command."""

import json
import shutil

import pytest
from harness import ROOT, cli, fingerprint, train, unpack
from released import CONTENT, UNFINISHED, brought

from rshd.receipts import digests
from rshd.receipts.run import Run

# The listing of each released format's JSON Schemas.
RELEASED = {1: "a5e5901cb42cf769d32f35e89e7fa723385a6e44ffac00468fa1ea280cedd4cb"}


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_format_has_its_fixture_and_its_schemas_never_change(number):
    assert (ROOT / f"tests/fixtures/format-{number}.tar.xz").exists()
    assert digests.of_listing(fingerprint(ROOT / f"schemas/json/format-{number}")) == RELEASED[number]


@pytest.mark.parametrize("name", CONTENT)
def test_format_1_opens_audits_and_passes_the_gate(name, stored, repository):
    run, before = stored / name, fingerprint(stored / name)
    shown = json.loads(cli("show", run, "--json").stdout)
    assert (shown["format"], shown["content_sha256"]) == (1, CONTENT[name])
    written = sum(seed["notes_written"] for seed in shown["seeds"].values())
    assert len(cli("notes", run, "--json").stdout.splitlines()) == written
    for command in (["audit", run, *brought(stored, name)], ["gate", run], ["diff", run, run]):
        done = cli(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    assert cli("report", run, "--out", "report.html").returncode == 0
    assert fingerprint(stored / name) == before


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
