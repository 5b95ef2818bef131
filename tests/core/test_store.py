"""A run is written once, and equal work gives equal content."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import cli, fingerprint, train

from rshd.plan import planning, settings
from rshd.receipts import codec, layout, store
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Problem
from rshd.schemas.publish import STORED, schema_path, schema_text
from rshd.schemas.records import Finish, Note, Origin, Sample, Scored, Screening
from rshd.schemas.slots import Slot, Stage, seed_slots
from rshd.schemas.statements import FORMAT
from rshd.train import runner


def test_two_runs_have_the_same_content(diagnostic_run, tmp_path):
    again = train(tmp_path / "run", "checkpoint_every=2")
    assert again.plan.id != diagnostic_run.plan.id
    assert again.seal.content_sha256 == diagnostic_run.seal.content_sha256
    done = cli("diff", again.path, diagnostic_run.path)
    assert (done.returncode, "have the same content" in done.stdout) == (0, True)


def test_a_seed_is_the_same_alone_or_among_others(diagnostic_run, tmp_path):
    alone = train(tmp_path / "run", "seeds=43")
    for slot in seed_slots(alone.config, 43):
        assert alone.receipt(slot).digests == diagnostic_run.receipt(slot).digests


def test_diff_names_the_setting_the_first_record_and_the_distance(diagnostic_run, tmp_path):
    other = train(tmp_path / "run", "optimizer.learning_rate=0.0600001")
    done = cli("diff", diagnostic_run.path, other.path, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 1
    assert found["plan"]["config.optimizer.learning_rate"] == [0.06, 0.0600001]
    assert found["first_record"].startswith("seed 42, step 1, stage update, record 1: learning_rate, step_l2")
    assert found["same_tokens"]
    assert 0 < found["weights_l2"]["42"] < 1e-6


def test_every_receipt_carries_commit_source_and_metrics(diagnostic_run):
    plan = diagnostic_run.plan
    assert len(plan.commit) == 40
    for slot in diagnostic_run.slots():
        work = diagnostic_run.receipt(slot).predicate
        assert (work.commit, work.source_sha256, work.slot) == (plan.commit, plan.source_sha256, slot)
        assert work.metrics


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--out", "RUN"),
        ("run", "--steps", "4", "--out", "RUN"),
        ("run", "--seeds", "45", "--out", "RUN/seed-45"),
        ("resume", "RUN"),
        ("gate", "RUN", "--junit", "RUN/receipt.json"),
    ],
)
def test_appending_exits_2_and_changes_no_byte(arguments, diagnostic_run):
    before = fingerprint(diagnostic_run.path)
    done = cli(*(argument.replace("RUN", str(diagnostic_run.path)) for argument in arguments))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert fingerprint(diagnostic_run.path) == before


@pytest.mark.parametrize(
    ("seed", "step", "message"), [(42, 1, "written once"), (42, 4, "not in the plan"), (45, 1, "not in the plan")]
)
def test_the_store_refuses_to_rewrite_or_extend(seed, step, message, tmp_path):
    run = planning.start(settings.load_config(), tmp_path / "run")
    runner.advance(run, runner.RunOptions(), lambda slot: slot.step <= 1)
    before = fingerprint(run.path)
    with store.writing(run) as writer, pytest.raises(Refused, match=message):
        writer.write(Slot(seed=seed, step=step, stage=Stage.ROLLOUT), [], {}, run.plan.environment, 0.0)
    assert fingerprint(run.path) == before


def test_a_sealed_run_cannot_be_sealed_again(diagnostic_run):
    with pytest.raises(Refused, match="is sealed"):
        runner.seal(diagnostic_run)


def test_of_two_racing_starts_one_wins(diagnostic_run, tmp_path):
    both_building = threading.Barrier(2)

    def content(path):
        path.write_text("")
        both_building.wait(30)

    with ThreadPoolExecutor(2) as pool:
        starts = [pool.submit(store.create, tmp_path / "run", diagnostic_run.plan, {"a": content}) for _ in range(2)]
    assert sorted(type(start.exception()).__name__ for start in starts) == ["NoneType", "Refused"]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_second_writer_is_refused(tmp_path):
    run = planning.start(settings.load_config(), tmp_path / "run")
    with store.writing(run):
        done = cli("resume", run.path)
    assert (done.returncode, "another process is writing" in done.stderr) == (2, True)


def test_an_edited_record_is_never_read(diagnostic_run, tmp_path):
    run = Run(shutil.copytree(diagnostic_run.path, tmp_path / "run"))
    path = run.path / layout.records(Slot(seed=42, step=1, stage=Stage.ADMIT, round=1))
    path.write_bytes(path.read_bytes().replace(b"no_gain", b"admitted"))
    for arguments in (("notes", run.path), ("diff", run.path, diagnostic_run.path)):
        done = cli(*arguments)
        assert (done.returncode, "admit-1/records.jsonl" in done.stderr) == (2, True)


@pytest.mark.parametrize("model", STORED, ids=lambda model: model.__name__)
def test_published_schemas_are_current(model):
    assert schema_path(model).read_text(encoding="utf-8") == schema_text(model)


def test_records_split_on_the_newline_byte_alone():
    text = "a\u2028b\u0085c\nd\r\x00"
    sample = Sample(prompt_ids=(1, 2**32 - 1), ids=(3,), logprobs=(-0.5,), finish=Finish.STOP, text=text)
    notes = [
        Note(position=0, index=n, origin=Origin.FRESH, sample=sample, text=text, finish=Finish.STOP) for n in (0, 1)
    ]
    lines, packed = codec.encode_lines(notes)
    assert (lines.count(b"\n"), len(packed)) == (2, 32)
    assert codec.decode_lines(lines, packed, Note, "here", FORMAT) == notes
    with pytest.raises(Damaged, match="packed bytes"):
        codec.decode_lines(lines, packed + b"\0", Note, "here", FORMAT)


@pytest.mark.parametrize(
    "line",
    [
        b'{"prompt":"a","prompt":"b","answer":"1","context":[],"options":[],"columns":{}}',
        b'{"prompt":"a","answer":"1","context":[],"options":[],"columns":{"x":NaN}}',
        b'{"prompt":"a","answer":"1","context":[],"options":[],"columns":{"x":1e999}}',
        b'{"prompt":"a","answer":"1","context":[],"options":[],"columns":{"x":' + b"[" * 9999 + b"]" * 9999 + b"}}",
        b'{"prompt":"a","answer":1,"context":[],"options":[],"columns":{}}',
        b'{"prompt":"a","answer":"1"}',
    ],
    ids=["duplicate key", "NaN", "infinity", "deep", "wrong type", "missing keys"],
)
def test_loose_json_is_not_read(line):
    with pytest.raises(Damaged, match="here, line 1"):
        codec.decode_lines(line + b"\n", b"", Problem, "here", FORMAT)


@pytest.mark.parametrize("values", [{"advantage": float("nan")}, {"position": 2**53}])
def test_nan_and_huge_integers_are_not_written(values):
    good = Scored(position=0, index=0, advantage=1.0, mean_logprob=-1.0)
    with pytest.raises(ValueError, match=next(iter(values))):
        Scored(**(dict(good) | values))


def test_a_huge_integer_is_not_read():
    line = b'{"position":9007199254740993,"index":0,"verdict":"clean","reason":"","span":null}\n'
    with pytest.raises(Damaged, match="position"):
        codec.decode_lines(line, b"", Screening, "here", FORMAT)
