"""No false alarm: arms, precisions, other environments, parents and spot checks."""

import json
import shutil
from dataclasses import replace

import pytest
from forger import clone, elsewhere, reissue, retell
from harness import cli, train
from lies import LIES

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.audit.wording import describe
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.audit import Level, Status
from rshd.schemas.config import Arm
from rshd.schemas.errors import Refused
from rshd.schemas.slots import run_slots
from rshd.train import runner


def passes(run, options=AuditOptions(), level=Level.UPDATES, **more):  # noqa: B008
    report = audit(run.path, level, replace(options, **more))
    assert report.verdict == "passed", describe(report)
    return {check.number: check for check in report.checks}


def test_every_check_passes(case):
    found = passes(case.run, case.options)
    assert all(check.status.holds for check in found.values() if not check.tie)
    idle = {number for number, check in found.items() if check.status is Status.DOES_NOT_APPLY and not check.tie}
    assert idle == (set() if case.run.config.data.eval else {"2.13", "3.5"})
    assert (found["4.3"].checked, found["4.3"].total) == (2, 2)


@pytest.mark.parametrize("arm", [arm for arm in Arm if arm is not Arm.RSHD])
def test_every_arm(arm, text, llama, tmp_path):
    passes(train(tmp_path / "toy", "seeds=1", "steps=1", "method.rounds=2", f"method.arm={arm}"))
    passes(text.train(tmp_path / "text", "steps=1", "problems_per_step=2", f"method.arm={arm}"), llama.options)


@pytest.mark.parametrize("settings", [("model.precision=float32",), ("model.tuning=full", "optimizer.weight_decay=1")])
def test_another_budget(settings, text, llama, tmp_path):
    run = text.train(tmp_path / "run", "problems_per_step=3", "checkpoint_every=2", "evaluation.every=1", *settings)
    found = passes(run, llama.options, token_budget=48)
    assert (found["4.3"].status, found["4.3"].checked) == (Status.PASSED, 2)
    assert passes(run, llama.options, Level.SAMPLES)["3.5"].checked == 3


def test_a_run_resumed_under_a_lower_budget_repeats_bit_for_bit(llama, tmp_path):
    run = Run(clone(llama.run, tmp_path / "run"))
    (run.path / layout.SEAL).unlink()
    shutil.rmtree(run.path / "seed-42/step-0002")
    runner.advance(run, runner.RunOptions(token_budget=64))
    runner.seal(run)
    assert run.seal.content_sha256 == llama.run.seal.content_sha256
    assert passes(run, llama.options)["4.3"].status is Status.PASSED


def test_a_claim_of_another_machine_changes_nothing(case, tmp_path):
    assert passes(reissue(case.run, tmp_path / "run", rewrite=elsewhere), case.options) == passes(
        case.run, case.options
    )


def test_a_child_is_tied_to_its_parent(toy, tmp_path):
    child = train(tmp_path / "child", "seeds=7", "steps=1", f"parent={toy.run.path}")
    assert passes(child)["1.11"].status is Status.NOT_CHECKED
    assert passes(child, level=Level.FILES, parent=toy.run.path)["1.11"].status is Status.PASSED
    stranger = audit(child.path, Level.FILES, AuditOptions(parent=child.path))
    assert "the parent's seal" in stranger.failures[0].message
    other = train(tmp_path / "grandchild", "seeds=7", "steps=1", f"parent={child.path}")
    name = layout.parent_weights(7)
    swapped = reissue(child, tmp_path / "swapped", files={name: other.input(name)})
    found = audit(swapped.path, Level.SAMPLES, AuditOptions(parent=toy.run.path)).failures
    assert [check.number for check in found] == ["1.11", "3.2"]


def test_one_step_alone_and_spot_checks(tmp_path):
    honest = train(tmp_path / "honest", "seeds=42", "steps=4", "checkpoint_every=2", "problems_per_step=2")
    for level in (Level.SAMPLES, Level.UPDATES):
        for step in (1, 2, 4):
            found = passes(honest, level=level, steps=(step,))["3.3"]
            assert (found.checked, found.total) == (1, 4)
    run, _ = retell(honest, tmp_path / "run", *LIES["one token changed"][:2], step=3)
    assert audit(run.path, Level.SAMPLES, AuditOptions(steps=(4,))).verdict == "passed"
    assert audit(run.path, Level.SAMPLES, AuditOptions(steps=(3,))).verdict == "failed"
    report = audit(honest.path, Level.SAMPLES, AuditOptions(sample=3))
    assert report.sampled
    assert report.spot_check.detection_probability == 0.75
    assert "probability 0.75" in describe(report)
    assert not audit(honest.path, Level.SAMPLES, AuditOptions(sample=9)).sampled
    with pytest.raises(Refused, match="--step 5"):
        audit(honest.path, Level.SAMPLES, AuditOptions(steps=(5,)))


def test_a_plan_handed_over_before_the_run(tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text("task: diagnostic\nseeds: [5]\nsteps: 1\nsampling: {max_tokens: 3, note_tokens: 2}\n")
    planned = cli("run", params, "--plan-only", "--out", tmp_path / "run")
    held = shutil.copy(planned.stdout.strip(), tmp_path / "held.json")
    assert not Run(tmp_path / "run").has(run_slots(Run(tmp_path / "run").config)[0])
    assert cli("resume", tmp_path / "run").returncode == 0
    for plan in (held, params):
        report = json.loads(cli("audit", tmp_path / "run", "--plan", plan, "--json").stdout)
        assert [check["status"] for check in report["checks"] if check["tie"] == "plan"] == ["passed"]
    params.write_text(params.read_text().replace("[5]", "[5, 6]"))
    assert cli("audit", tmp_path / "run", "--plan", params).returncode == 1
    assert cli("audit", tmp_path / "run", "--plan", tmp_path / "run" / "plan.json").returncode == 2


def test_data_is_tied_by_its_problems(llama, text, tmp_path):
    assert passes(llama.run, llama.options, Level.FILES, data=text.data[:1])["1.10"].status is Status.PARTLY_CHECKED
    saved = tmp_path / "copy.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + text.data[0].read_bytes().replace(b"\n", b"\r\n"))
    assert passes(llama.run, llama.options, Level.FILES, data=(text.data[1], saved))["1.10"].status is Status.PASSED
    saved.write_bytes(text.data[0].read_bytes().replace(b"2 + 3", b"2 + 4"))
    assert "line 3" in audit(llama.run.path, Level.FILES, AuditOptions(data=(saved,))).failures[0].message
    with pytest.raises(Refused, match=r"absent\.jsonl"):
        audit(llama.run.path, Level.FILES, AuditOptions(data=(tmp_path / "absent.jsonl",)))


def test_built_in_data_and_grader_need_nothing(text, tmp_path):
    settings = "data.train=builtin:arithmetic", "data.eval=null", "grader=auto", "steps=1", "problems_per_step=1"
    assert passes(text.train(tmp_path / "run", *settings), level=Level.RULES)["1.10"].status is Status.PASSED
