"""Each forgery is re-hashed and re-signed, and must fail at its own check and at no earlier one."""

import re
import shutil
from dataclasses import replace

import lies
import pytest
from forger import edit, elsewhere, reissue, retell
from harness import commit_all, git, train

from rshd.receipts import codec, layout
from rshd.schemas.audit import Level, Status
from rshd.schemas.problem import Problem
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.statements import FORMAT


def caught(case, run, number, where, **options):
    report = case.audit(run, list(Level)[int(number[0]) - 1], **options)
    assert report.verdict == "failed"
    assert [check.number for check in report.failures] == [number], report.failures
    assert where in report.failures[0].message
    assert next(check.status for check in report.checks if check.tie == "signature") is Status.PASSED
    return report.failures[0].message


@pytest.mark.parametrize("name", lies.LIES)
def test_lie_in_a_slot(case, name, tmp_path):
    stage, tell, number = lies.LIES[name]
    try:
        run, where = retell(case.run, tmp_path / "run", stage, tell)
    except LookupError:
        run, where = retell(case.run, tmp_path / "earlier", stage, tell, step=1)
    assert re.match(f"seed 42, step [12], stage {stage}", where)
    message = caught(case, run, number, where)
    assert stage is Stage.UPDATE or "position" in message
    if number[0] in "34":
        caught(case, reissue(run, tmp_path / "elsewhere", rewrite=elsewhere), number, where)


@pytest.fixture(scope="module", params=["bfloat16", "float32", "float64"])
def precise(request, text, llama, tmp_path_factory):
    small = "problems_per_step=2", "data.eval=null", "method.rounds=1", f"model.precision={request.param}"
    return replace(llama, run=text.train(tmp_path_factory.mktemp(request.param) / "run", *small))


@pytest.mark.parametrize("name", lies.SMALLEST_LIES)
def test_the_smallest_lies_in_every_precision_from_any_machine(precise, name, tmp_path):
    stage, tell, number = lies.SMALLEST_LIES[name]
    run, where = retell(precise.run, tmp_path / "run", stage, tell)
    caught(precise, reissue(run, tmp_path / "elsewhere", rewrite=elsewhere), number, where)


@pytest.mark.parametrize("precision", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", lies.FORGERIES_OF_0_1_0)
def test_forgeries_that_fitted_a_tolerance(name, precision, text, llama, tmp_path):
    settings, stage, tell, number = lies.FORGERIES_OF_0_1_0[name]
    small = "problems_per_step=2", "method.arm=grpo", f"model.precision={precision}"
    run, where = retell(text.train(tmp_path / "honest", *small, *settings), tmp_path / "run", stage, tell)
    caught(llama, reissue(run, tmp_path / "elsewhere", rewrite=elsewhere), number, where)


@pytest.mark.parametrize("name", lies.EVALUATION_LIES)
def test_inflated_evaluation(llama, name, tmp_path):
    stage, tell, number = lies.EVALUATION_LIES[name]
    run, where = retell(llama.run, tmp_path / "run", stage, tell)
    assert run.seal.seeds["42"]["eval_pass_rate"] > llama.run.seal.seeds["42"]["eval_pass_rate"]
    caught(llama, run, number, where)


def test_inflated_seal(case, tmp_path):
    metric = "eval_pass_rate" if case.run.config.data.eval else "pass_rate"
    run = reissue(case.run, tmp_path / "run", seeds={"42": case.run.seal.seeds["42"] | {metric: 0.99}})
    caught(case, run, "2.10", f"receipt.json, seed 42: metric {metric}")


def test_inflated_slot_metric(toy, tmp_path):
    def rewrite(slot, parts):
        return {"metrics": parts["metrics"] | {"notes_admitted": 99}} if slot.stage is Stage.ADMIT else None

    caught(toy, reissue(toy.run, tmp_path / "run", rewrite=rewrite), "2.10", "step 1, stage admit, round 1: metric")


def test_checkpoint_under_another_digest(case, tmp_path):
    earlier = case.run.checkpoint(layout.update_slot(42, 1)).read_bytes()
    last = layout.update_slot(42, 2)
    run = reissue(case.run, tmp_path / "run", rewrite=lambda slot, _: slot == last and {"checkpoint": earlier})
    caught(case, run, "3.2", f"{last}, checkpoint")


def test_slot_spliced_from_another_run(case, text, tmp_path):
    make = text.train if case.run.config.task == "text" else train
    other = make(tmp_path / "other", "seeds=42", "steps=2", "method.group_size=4", "optimizer.learning_rate=0.03")
    slot = Slot(seed=42, step=2, stage=Stage.ROLLOUT)
    run, where = retell(case.run, tmp_path / "run", Stage.ROLLOUT, lambda scene: other.records(slot))
    caught(case, run, "2.8", f"{where}, position 0, index 0")


def test_last_step_dropped(case, tmp_path):
    shorter = edit(case.run.plan, config=edit(case.run.config, steps=1))
    held = shutil.copy(case.run.path / layout.PLAN, tmp_path / "held.json")
    if case.run.config.data.eval:
        data = {"train": shorter.data["train"]}
        shorter = edit(shorter, data=data, config=edit(shorter.config, data=edit(shorter.config.data, eval={})))
    run = reissue(case.run, tmp_path / "run", shorter, {layout.problems("eval-test"): None})
    assert case.audit(run, Level.RULES).verdict == "passed", "without the plan, this is an honest shorter run"
    caught(case, run, "1.9", "plan['config']['steps']: expected 2, found 1", plan=held)


def test_worst_seed_dropped(case, text, tmp_path):
    make = text.train if case.run.config.task == "text" else train
    both = make(tmp_path / "both", "seeds=42,43", "steps=1", "problems_per_step=1")
    run = reissue(both, tmp_path / "run", edit(both.plan, config=edit(both.config, seeds=(42,))))
    caught(case, run, "1.9", "['seeds']: expected [42, 43], found [42]", plan=both.path / layout.PLAN)
    run = reissue(both, tmp_path / "unlisted", seeds={"42": both.seal.seeds["42"]})
    caught(case, run, "2.10", "seeds: expected ['42', '43'], found ['42']")


def test_dirty_source_claimed_clean(case, tmp_path):
    repo = shutil.copytree(case.run.path / layout.SOURCE, tmp_path / "repo")
    tracked = {path.relative_to(repo).as_posix() for path in repo.rglob("*") if path.is_file()}
    git(repo, "init", "-q")
    source = edit(case.run.plan.source, tracked={name: name for name in sorted(tracked)}, differences=(), uncopied={})
    plan = edit(case.run.plan, commit=commit_all(repo), source=source)
    run = reissue(case.run, tmp_path / "run", plan, {"source/rshd/stages/admit.py": b"# Admit everything.\n"})
    caught(case, run, "1.7", "rshd/stages/admit.py differs from the commit", repo=repo)
    report = case.audit(reissue(case.run, tmp_path / "clean", plan), Level.FILES, repo=repo)
    assert next(check.status for check in report.checks if check.tie == "commit") is Status.PASSED


def test_stored_problems_swapped(case, text, tmp_path):
    name = layout.problems("train")
    problems = codec.decode_lines(case.run.input(name), b"", Problem, name, FORMAT)
    easier = codec.encode_lines([problems[0], *problems[:-1]])[0]
    data = text.data if case.run.config.task == "text" else ()
    report = case.audit(reissue(case.run, tmp_path / "run", files={name: easier}), Level.RULES, data=data)
    assert [(check.number, "line 2" in check.message) for check in report.failures] == [("1.10", True)]


def test_chat_format_is_not_the_base_models(llama, tmp_path):
    chat = llama.run.chat_format
    files = {layout.CHAT: codec.encode(edit(chat, template=chat.template + "{# another #}"))}
    caught(llama, reissue(llama.run, tmp_path / "run", files=files), "3.1", "['template']")


def test_probes_left_out(toy, tmp_path):
    def rewrite(slot, parts):
        probes = parts["records"][0]
        return slot.stage is Stage.PROBE and {"records": [edit(probes, admissions=probes.admissions[1:])]}

    caught(toy, reissue(toy.run, tmp_path / "run", rewrite=rewrite), "4.4", "stage probe")


def test_a_lie_behind_a_missing_checkpoint_fails_at_its_own_step(toy, tmp_path):
    honest = train(tmp_path / "honest", "seeds=42", "checkpoint_every=8", "problems_per_step=2")
    run, where = retell(honest, tmp_path / "run", Stage.UPDATE, lies.last_bit_of("weights/"), 1)
    run = reissue(run, tmp_path / "elsewhere", rewrite=elsewhere)
    caught(toy, run, "3.2", where)
    caught(toy, run, "4.3", where)
