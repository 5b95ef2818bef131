"""When `dvc repro` keeps a run, finishes it, or starts another. `Project.repro` checks that earlier runs stay whole."""

import shutil

from harness import fingerprint, train
from projects import WITHOUT_TORCH, executed, importing_torch

from rshd.receipts import codec, layout
from rshd.receipts.run import Run
from rshd.schemas.statements import FORMAT, SlotReceipt

STEP = [f"{name}@1" for name in ("rollout", "note", "screen", "replay", "admit", "update")]
CHAIN = ["check", "plan", *STEP, "finish", "seal", "audit", "gate"]


def test_the_chain_runs_in_order_and_only_model_stages_import_torch(first_repro):
    _, output = first_repro
    assert executed(output) == CHAIN
    assert "rollout@1" in importing_torch(output)
    assert not importing_torch(output) & (WITHOUT_TORCH | {"plan", "finish", "audit"})


def test_a_stage_puts_out_the_receipts_of_its_slots(first_repro):
    project, _ = first_repro
    run = project.run
    copies = [path.read_bytes() for path in project.path.glob("dvc-out/*-1/*")]
    assert sorted(copies) == sorted(run.read(layout.receipt(slot)) for slot in run.slots())
    work = codec.decode(
        next(project.path.glob("dvc-out/admit-1/*")).read_bytes(), SlotReceipt, "copy", FORMAT
    ).predicate
    assert (work.commit, work.source_sha256) == (run.plan.commit, run.plan.source_sha256)
    assert work.metrics["notes_admitted"] == run.seal.seeds["42"]["notes_admitted"]
    assert fingerprint(project.path / "dvc-out/run") == fingerprint(run.path)


def test_forcing_a_middle_stage_only_copies_and_nothing_is_recomputed(project):
    before, lock = fingerprint(project.path / "runs"), (project.path / "dvc.lock").read_text()
    assert executed(project.dvc("repro", "--force", "--single-item", "replay@1")) == ["replay@1"]
    assert executed(project.repro()) == ["check", "audit", "gate"]
    assert fingerprint(project.path / "runs") == before
    assert (project.path / "dvc.lock").read_text() == lock


def test_force_makes_a_new_run_with_the_same_content(short_project):
    first = short_project.run
    short_project.repro("--force")
    assert short_project.ids - {first.plan.id} == {short_project.run.plan.id}
    assert short_project.run.seal.content_sha256 == first.seal.content_sha256


def test_a_second_repro_finishes_a_partial_run_even_after_dvc_broke_its_locks(project):
    content = project.run.seal.content_sha256
    project.dvc("repro", "--force", "note@1")
    partial, params = project.run, (project.path / "params.yaml").read_text()
    assert [slot.stage for slot in partial.slots()] == ["probe", "rollout", "note"]
    assert not project.verdicts

    project.set("method.replays=3")
    assert "method.replays changed" in project.dvc("repro", "--single-item", "screen@1", code=255)
    (project.path / "params.yaml").write_text(params.replace("replays", "repalys"))
    assert "unknown key" in project.dvc("repro", code=255)
    assert len(partial.slots()) == 3

    (project.path / "params.yaml").write_text(params)
    for name in ("dvc.lock", ".dvc/tmp/rwlock"):
        (project.path / name).write_text("")
    assert "validation failed" in project.dvc("repro", code=255)
    project.call("rm", "-f", "dvc.lock", ".dvc/tmp/rwlock")
    project.repro()
    assert project.run.path == partial.path
    assert project.run.seal.content_sha256 == content


def test_a_parameter_changed_and_changed_back_is_computed_each_time(short_project):
    project, params = short_project, (short_project.path / "params.yaml").read_text()
    content = project.run.seal.content_sha256
    project.set("optimizer.learning_rate=1e-2")
    assert "optimizer.learning_rate" in project.repro()
    assert project.run.config.optimizer.learning_rate == 0.01
    assert project.run.seal.content_sha256 != content
    (project.path / "params.yaml").write_text(params)
    project.repro()
    assert len(project.ids) == 3
    assert project.run.seal.content_sha256 == content


def test_more_and_fewer_steps_than_were_unrolled(project, tmp_path):
    changes = ("seeds=42", "steps=3", "method.arm=grpo", "checkpoint_every=5")
    project.set(*changes)
    project.repro()
    run = project.run
    assert run.seal.content_sha256 == train(tmp_path / "direct", *changes).seal.content_sha256
    assert (project.path / "dvc-out/note-1/skipped").exists()
    assert [step for step in (1, 2, 3) if run.checkpoint(layout.update_slot(42, step))] == [1, 3]

    project.set("steps=1")
    project.cli("init", ".", "--unroll", 2)
    project.repro()
    assert project.run.seal.seeds["42"]["updates"] == 1
    assert project.run.plan.id in (project.path / "dvc-out/update-2/skipped").read_text()
    assert len((project.path / "plots/steps.csv").read_text().splitlines()) == 2


def test_with_runs_deleted_a_new_run_is_computed_and_the_old_one_comes_back(short_project):
    project, first = short_project, short_project.run
    before = fingerprint(first.path)
    shutil.rmtree(project.path / "runs")
    project.repro()
    assert project.ids - {first.plan.id} == {project.run.plan.id}
    assert fingerprint(first.path) == before
    assert project.run.seal.content_sha256 == Run(first.path).seal.content_sha256


def test_a_stage_cannot_be_called_out_of_turn(project):
    before = fingerprint(project.path / "runs")
    for arguments in (["rollout"], ["seal", 1], ["evaluate", 1], ["audit", "--level", "deep"]):
        assert project.cli("stage", *arguments).returncode == 2
    assert project.cli("stage", "update", 2).returncode == 0
    (project.path / "dvc-out/plan.json").unlink()
    assert "`dvc repro` runs the stages in order" in project.cli("stage", "note", 1).stderr
    assert fingerprint(project.path / "runs") == before
