"""What a stranger's run must not be able to make the auditor do."""

import shutil
from dataclasses import replace

import pytest
from forger import edit, reissue
from honest import GRADER

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.receipts import codec, layout
from rshd.schemas.audit import Level, Status
from rshd.schemas.slots import Stage


def check(report, number):
    return next(one for one in report.checks if one.number == number)


def with_model(run, out, **changes):
    return reissue(run, out, edit(run.plan, config=edit(run.config, model=edit(run.config.model, **changes))))


def test_the_authors_grader_runs_only_when_it_is_passed(llama, tmp_path):
    grader, trace = tmp_path / "reward.py", tmp_path / "ran"
    grader.write_text(f"{GRADER}\nopen({str(trace)!r}, 'w').close()\n")
    name, plan = f"{grader}:score", llama.run.plan
    data = {key: edit(origin, grader=name) for key, origin in plan.data.items()}
    run = reissue(llama.run, tmp_path / "run", edit(plan, data=data, config=edit(plan.config, grader=name)))
    report = audit(run.path, Level.UPDATES)
    assert not trace.exists()
    assert (report.verdict, check(report, "2.4").checked) == ("incomplete", 0)
    assert "--grader" in check(report, "2.4").message
    report = audit(run.path, options=AuditOptions(graders=(name,)))
    assert trace.exists()
    assert report.verdict == "passed"
    assert "differ" in check(report, "2.11").message
    assert check(audit(run.path, options=llama.options), "2.11").status is Status.PASSED


def test_an_honest_timeout_or_error_is_no_false_alarm(text, tmp_path):
    (tmp_path / "slow.py").write_text(
        "def score(data_source, solution_str, ground_truth, extra_info=None):\n"
        "    while solution_str == HANGS:\n"
        "        pass\n"
        "    return 1 / (len(solution_str) % 3)\n"
    )
    settings = "steps=1", "problems_per_step=1", "data.eval=null", "method.rounds=1", "grading.timeout=0.1"
    hangs = text.train(tmp_path / "first", *settings).step(42, 1).rollouts[0].sample.text
    with (tmp_path / "slow.py").open("a") as file:
        file.write(f"\nHANGS = {hangs!r}\n")
    grader = f"{tmp_path / 'slow.py'}:score"
    run = text.train(tmp_path / "run", *settings, f"grader={grader}")
    metrics = run.seal.seeds["42"]
    assert min(metrics["grader_timeouts"], metrics["grader_errors"]) > 0
    assert audit(run.path, options=AuditOptions(graders=(grader,))).verdict == "passed"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "took more than"),
        ("{{ messages[0].role * 2**30 }}", "failed"),
        ("{{ messages.__class__.__base__.__subclasses__() }}", "unsafe"),
    ],
)
def test_a_template_is_confined(llama, tmp_path, monkeypatch, template, cause):
    monkeypatch.setattr("rshd.audit.rules.sandbox.SECONDS", 0.5)
    chat = llama.run.chat_format
    run = reissue(llama.run, tmp_path / "run", files={layout.CHAT: codec.encode(edit(chat, template=template))})
    (failure,) = audit(run.path, options=llama.options).failures
    assert failure.number == "2.12"
    assert cause in failure.message


def test_an_unreadable_tokenizer_fails(llama, tmp_path):
    run = reissue(llama.run, tmp_path / "run", files={layout.TOKENIZER: b"[" * 100_000})
    assert "the tokenizer cannot be read" in audit(run.path, options=llama.options).failures[0].message


def test_the_plans_model_name_starts_no_download(llama, text, tmp_path, monkeypatch):
    monkeypatch.setattr("rshd.plan.base_model._download", lambda *_: pytest.fail("a download was started"))
    run = with_model(llama.run, tmp_path / "run", name="someone/something")
    report = audit(run.path, Level.SAMPLES, llama.options)
    assert report.verdict == "incomplete"
    assert "pass --model" in check(report, "3.1").message
    assert check(report, "3.3").status is Status.NOT_CHECKED
    moved = shutil.copytree(text.model, tmp_path / "model")
    assert audit(run.path, Level.SAMPLES, replace(llama.options, model=moved)).verdict == "passed"
    (moved / "config.json").write_text("{}")
    assert "another model" in check(audit(run.path, Level.SAMPLES, replace(llama.options, model=moved)), "3.1").message


def test_a_huge_adapter_is_not_allocated(llama, tmp_path):
    report = audit(with_model(llama.run, tmp_path / "run", lora_rank=2**40).path, Level.SAMPLES, llama.options)
    assert (report.verdict, "rank" in check(report, "3.1").message) == ("incomplete", True)


@pytest.mark.parametrize("level", [Level.SAMPLES, Level.UPDATES])
def test_a_checkpoint_is_safetensors_or_nothing(toy, tmp_path, level):
    pickled = b"\x80\x04\x95\x02\x00\x00\x00\x00\x00\x00\x00}\x94."
    changes = {Stage.UPDATE: {"checkpoint": pickled}}
    run = reissue(toy.run, tmp_path / "run", rewrite=lambda slot, _: changes.get(slot.stage))
    assert "not a safetensors file" in audit(run.path, level).failures[0].message
