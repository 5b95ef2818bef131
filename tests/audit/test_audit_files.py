"""Damage that no digest was repaired for."""

import json
import os
import random
import shutil
import struct
import subprocess
import sys

import jsonschema
import pytest
from forger import clone, edit, reissue
from harness import ROOT, cli

from rshd.audit.files.integrity import refuse_damaged
from rshd.audit.levels import audit
from rshd.receipts import codec, layout
from rshd.schemas.audit import Level, Status
from rshd.schemas.errors import Damaged
from rshd.schemas.records import RECORD_TYPES
from rshd.schemas.slots import Stage, run_slots

SLOT_FILES = [f"seed-42/step-0001/rollout/{name}" for name in ("records.jsonl", "packed.bin", "receipt.json")]


@pytest.fixture(scope="module")
def small(llama, tmp_path_factory):
    """The text run with one source file in place of hundreds, all of which are checked alike."""
    dropped = {name: None for name in llama.run.plan_receipt.digests if name.startswith(layout.SOURCE)}
    return reissue(llama.run, tmp_path_factory.mktemp("small") / "run", files=dropped | {"source/rshd/a.py": b"1\n"})


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def verdict(folder):
    return audit(folder, Level.FILES).verdict


def test_changing_or_removing_any_file_fails(small):
    for path in files_of(small.path):
        data = path.read_bytes()
        path.write_bytes(data + b"\n")
        assert verdict(small.path) == "failed", path
        path.unlink()
        withheld = path.name in ("train.jsonl", "eval-test.jsonl")
        assert verdict(small.path) == ("incomplete" if withheld else "failed"), path
        path.write_bytes(data)
    assert verdict(small.path) == "passed"


def test_adding_a_file_or_folder_anywhere_fails(small):
    for folder in [small.path, *(path for path in small.path.rglob("*") if path.is_dir())]:
        (folder / ".extra").touch()
        assert ".extra: no receipt" in audit(small.path, Level.FILES).failures[0].message
        (folder / ".extra").unlink()
    for name in ("seed-43", os.fsdecode(b"\xff")):
        (small.path / name).mkdir()
        assert verdict(small.path) == "failed"
        (small.path / name).rmdir()


def test_editing_the_seal_fails(small, tmp_path):
    seal = clone(small, tmp_path / "run") / layout.SEAL
    data = seal.read_bytes()
    for old, new in ((b'"time": "2', b'"time": "1'), (b"luck", b"skill"), (b'"updates": 2', b'"updates": 3')):
        seal.unlink()
        seal.write_bytes(data.replace(old, new))
        assert "checksum" in audit(seal.parent, Level.FILES).failures[0].message


def _damage(data, chance):
    at = chance.randrange(len(data) + 1)
    tokens = [b"NaN", b"1e999", b"-1", b"null", b"[" * 5000, b'"\\ud800"', b"\xff", b"\r\n", b"9" * 5000, b"\0"]
    return chance.choice(
        [
            data[:at] + bytes([chance.randrange(256)]) + data[at + 1 :],
            data[:at] + chance.choice(tokens) + data[at:],
            data[:at],
            data + data,
            b"\xef\xbb\xbf" + data,
            data.replace(b"\n", b"\r\n"),
            chance.choice([b"{}", b"[]", b"null\n", b""]),
        ]
    )


def test_random_damage_never_passes_or_raises(small):
    chance, paths = random.Random(0), files_of(small.path)
    weights = [10 if path.parent == small.path else 1 for path in paths]
    for path in chance.choices(paths, weights, k=80):
        data = path.read_bytes()
        if (damaged := _damage(data, chance)) != data:
            path.write_bytes(damaged)
            found = audit(small.path, Level.UPDATES).verdict
            path.write_bytes(data)
            assert found == "failed", path


def _leaves(value, path=()):
    if isinstance(value, dict | list | tuple):
        yield path
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _leaves(value[key], (*path, key))
    else:
        yield path


def _mutated(value, path, chance):
    if path:
        copy = dict(value) if isinstance(value, dict) else list(value)
        copy[path[0]] = _mutated(value[path[0]], path[1:], chance)
        return copy
    if isinstance(value, list | tuple):
        return chance.choice([[], [*value, *value[-1:]]])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return chance.choice([value + 1, 2**31 if isinstance(value, int) else -3e38])
    return chance.choice([None, 0, "0" * 64, "pass", "clean", "admitted", "overflow"])


def test_random_lies_under_repaired_digests_never_pass_or_raise(toy, tmp_path):
    """One value of one record is changed. Free-text reasons are not derived, so they are left alone."""
    chance, slots, tried = random.Random(1), run_slots(toy.run.config), 0
    dropped = {name: None for name in toy.run.plan_receipt.digests if name.startswith(layout.SOURCE)}
    base = reissue(toy.run, tmp_path / "base", files=dropped)
    while tried < int(os.environ.get("RSHD_FUZZ", "20")):
        slot = chance.choice(slots)
        records = base.records(slot)
        number = chance.randrange(len(records))
        values = records[number].model_dump()
        path = chance.choice(list(_leaves(values)))
        try:
            records[number] = RECORD_TYPES[slot.stage].model_validate(_mutated(values, path, chance))
            codec.encode_lines(records)
        except (ValueError, TypeError, struct.error, Damaged):
            continue
        if records != base.records(slot) and not {"reason", "detail"} & set(path):
            tried += 1
            changes = {slot: {"records": records}}
            seeds = base.seal.seeds
            run = reissue(base, tmp_path / "run", rewrite=lambda one, _: changes.get(one), seeds=seeds)  # noqa: B023
            assert audit(run.path, Level.UPDATES).verdict == "failed", (slot, number, path)
            shutil.rmtree(run.path)


@pytest.mark.parametrize("name", ["plan.json", "inputs", "seed-42/step-0001", "seed-42/step-0002/update/packed.bin"])
def test_links_are_not_followed(small, tmp_path, name):
    folder = clone(small, tmp_path / "run")
    (folder / name).rename(tmp_path / "outside")
    (folder / name).symlink_to(tmp_path / "outside")
    assert "link" in audit(folder, Level.FILES).failures[0].message


def test_a_pipe_is_not_opened(small, tmp_path):
    folder = clone(small, tmp_path / "run")
    (folder / layout.TOKENIZER).unlink()
    os.mkfifo(folder / layout.TOKENIZER)
    assert "not a regular file" in audit(folder, Level.FILES).failures[0].message


def test_a_listed_path_does_not_lead_out(small, tmp_path):
    run = reissue(small, tmp_path / "run", files={"source/../plan2.json": b""})
    assert "lead out of the run" in audit(run.path, Level.FILES).failures[0].message


@pytest.mark.parametrize("name", ["plan.json", "receipt.json", layout.CHAT, *SLOT_FILES])
def test_an_oversized_file_is_not_read(small, tmp_path, name):
    path = clone(small, tmp_path / "run") / name
    path.unlink()
    with path.open("wb") as file:
        file.truncate(2**40)
    assert "expected at most" in audit(tmp_path / "run", Level.FILES).failures[0].message


def test_an_unfinished_run_is_audited_as_far_as_it_goes(llama, tmp_path):
    folder = clone(llama.run, tmp_path / "run")
    (folder / layout.SEAL).unlink()
    for slot in run_slots(llama.run.config)[::-1]:
        if slot.stage is Stage.ADMIT:
            break
        shutil.rmtree(folder / slot.path)
    refuse_damaged(folder)
    report = audit(folder, Level.UPDATES, llama.options)
    assert (report.verdict, report.seal_sha256) == ("failed", None)
    assert [(one.number, one.message) for one in report.failures] == [
        ("1.6", "seed 42, step 2, stage update: planned, but missing; the run is unfinished")
    ]
    checked = {one.number: one.checked for one in report.checks if one.status is Status.PASSED}
    assert (checked["3.3"], checked["4.2"]) == (2, 1)
    shutil.rmtree(folder / "seed-42/step-0001/note-1")
    with pytest.raises(Damaged, match="no receipt of the chain lists it"):
        refuse_damaged(folder)


def test_huge_counts_in_a_plan_cost_nothing(llama, tmp_path):
    config = llama.run.config
    config = edit(config, problems_per_step=100_000, method=edit(config.method, group_size=1024))
    run = reissue(llama.run, tmp_path / "run", edit(llama.run.plan, config=config), seeds=llama.run.seal.seeds)
    assert "position 0, index 4: the record is due" in audit(run.path, options=llama.options).failures[0].message


def test_exit_codes(llama, tmp_path):
    assert cli("audit", tmp_path / "absent").returncode == 2
    empty = cli("audit", tmp_path)
    assert empty.returncode == 1
    assert "plan.json: missing" in empty.stdout
    lacking = cli("audit", llama.run.path, "--json")
    assert lacking.returncode == 3
    assert json.loads(lacking.stdout)["verdict"] == "incomplete"
    assert cli("audit", llama.run.path, "--grader", llama.options.graders[0]).returncode == 0
    for options in (["--key", "k"], ["--sample", "1"], ["--level", "samples", "--sample", "0"], ["--grader", "math"]):
        assert cli("audit", llama.run.path, *options).returncode == 2


def test_the_first_two_levels_import_no_model_library(llama):
    script = (
        "import sys; from pathlib import Path; from rshd.audit.levels import audit\n"
        "from rshd.audit.options import AuditOptions\n"
        "def loaded(*names): return [name for name in names if name in sys.modules]\n"
        "run, options = Path(sys.argv[1]), AuditOptions(graders=(sys.argv[2],))\n"
        "print(audit(run, 'files').verdict, loaded('torch', 'numpy', 'git', 'cryptography', 'tokenizers'))\n"
        "print(audit(run, 'rules', options).verdict, loaded('torch', 'transformers', 'huggingface_hub'))"
    )
    arguments = [sys.executable, "-c", script, llama.run.path, llama.options.graders[0]]
    assert subprocess.run(arguments, capture_output=True, text=True).stdout == "passed []\npassed []\n"


def test_a_second_validator_accepts_every_artifact_with_the_published_schemas(case):
    """Nothing of the package is used here: only the folder and the schema files."""
    by_stage = {"probe": "Probes", "rollout": "Rollout", "note": "Note", "screen": "Screening", "replay": "Replay"}
    by_stage |= {"admit": "Decision", "update": "Update", "evaluate": "Evaluation"}
    by_name = {"plan.json": "PlanReceipt", "receipt.json": "SealReceipt", "inputs/chat.json": "ChatFormat"}
    seen = set()
    for path in files_of(case.run.path):
        name = path.relative_to(case.run.path).as_posix()
        if name.startswith("source/") or path.suffix not in (".json", ".jsonl") or path.name == "tokenizer.json":
            continue
        if path.suffix == ".json":
            model, documents = by_name.get(name, "SlotReceipt"), [path.read_bytes()]
        else:
            model = "Problem" if name.startswith("inputs/") else by_stage[path.parent.name.split("-")[0]]
            documents = path.read_bytes().split(b"\n")[:-1]
        schema = json.loads((ROOT / "schemas/json/format-2" / f"{model}.json").read_bytes())
        for document in documents:
            jsonschema.Draft202012Validator(schema).validate(json.loads(document))
            seen.add(model)
    assert len(seen) == (13 if case.run.config.task == "text" else 11)
