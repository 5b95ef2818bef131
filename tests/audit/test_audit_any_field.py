"""Change any one field of a sealed run, and repair every digest: the audit must not pass.

A seed draws some kinds of field, and a place for each. With `RSHD_EVERY_FIELD=1`, every kind is tried.
"""

import json
import os
import random
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest
from harness import ROOT

from rshd.audit.levels import audit
from rshd.receipts import digests, layout
from rshd.schemas.errors import Refused
from rshd.schemas.records import Finish, Mark, Origin, Outcome, Verdict
from rshd.schemas.slots import Stage

# As listed in docs/auditing.md.
FREE = (
    "*.time", "*.seconds", "*.environment.*", "plan.id", "plan.key", "plan.source.version",
    "plan.source.differences", "plan.source.tracked", "plan.model.revision",
    "plan.data.*.sha256", "plan.data.*.layout", "plan.rules.*",
)  # fmt: skip
# The run is then, bit for bit, the honest run of the changed plan.
WITHOUT_EFFECT = (
    "token_budget", "checkpoint_every", "model.name", "model.revision", "model.thinking", "data.*",
    "grading.timeout", "grading.threshold",
    "method.note_words", "prompts.placebo", "prompts.excerpt_characters", "optimizer.max_grad_norm",
    "optimizer.schedule_steps", "evaluation.every", "pilot.problems",
)  # fmt: skip
CHOICES = [list(map(str, kind)) for kind in (Finish, Mark, Origin, Outcome, Verdict, Stage)]


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path


def read(folder, name):
    text = (folder / name).read_text()
    return [json.loads(line) for line in text.split("\n")[:-1]] if name.endswith(".jsonl") else json.loads(text)


def write(folder, name, value):
    lines = value if name.endswith(".jsonl") else [value]
    (folder / name).unlink()
    (folder / name).write_text("".join(json.dumps(one) + "\n" for one in lines))


def kind_of(name, path):
    owner = {layout.PLAN: "plan", layout.SEAL: "seal"}.get(name) or re.sub(r".*/([a-z]+)[-\d]*/records.*", r"\1", name)
    keys = [key for key in path if isinstance(key, str) and key != "predicate"]
    keys = keys[:1] if keys[:1] in (["metrics"], ["seeds"]) else keys[::2] if keys[:1] == ["summary"] else keys
    keys = keys[:2] if keys[:1] == ["source"] else keys
    return ".".join(["slot" if "/" in owner else owner, *keys])


def other(value, draw):
    """A value of the same sort, so that no schema can tell."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, float):
        return value * (1 + 2**-52) or 2**-60
    if not isinstance(value, str):
        return 1 if value is None else ["1"] if value == [] else {"1": 1}
    if re.fullmatch("[0-9a-f]{32,}", value):
        return value[:-1] + ("0" if value[-1] != "0" else "1")
    options = [one for choices in CHOICES if value in choices for one in choices if one != value]
    return draw.choice(options) if options else value + "1"


def change(document, path, draw):
    *above, last = path
    for key in above:
        document = document[key]
    # A setting's last bit may round away, and then it is the same run.
    coarse = "config" in path and isinstance(document[last], float)
    document[last] = document[last] * 0.5 + 0.001 if coarse else other(document[last], draw)


def forge(run, folder, name, path, draw):
    """Every receipt is written anew, in the order of the chain; the lie goes in after its own file's repair."""
    shutil.copytree(run.path, folder, copy_function=os.link)
    if name.endswith(".jsonl"):
        records = read(folder, name)
        span = records[path[0]]
        for key in path[1:-1]:
            span = span[key]
        if path[-1] == "length" and span["length"]:
            packed = name.replace("records.jsonl", "packed.bin")
            data = bytearray((folder / packed).read_bytes())
            data[span["offset"]] ^= 1
            (folder / packed).unlink()
            (folder / packed).write_bytes(data)
        else:
            change(records, path, draw)
            write(folder, name, records)
    previous = layout.PLAN
    for file in (layout.PLAN, *map(layout.receipt, run.slots()), layout.SEAL):
        receipt = read(folder, file)
        stated = receipt["predicate"]
        for resource in (*(receipt["subject"] if file != layout.PLAN else ()), *stated.get("inputs", ())):
            resource["digest"]["sha256"] = digests.of_file(folder / resource["name"])
        if "previous" in stated:
            stated["previous"] = digests.of_file(folder / previous)
        if file == layout.SEAL:
            names = [one for slot in run.slots() for one in (layout.records(slot), layout.packed(slot))]
            stated["content_sha256"] = digests.of_listing({one: digests.of_file(folder / one) for one in names})
            stated["checksum"] = layout.BLANK_CHECKSUM
        if file == name:
            change(receipt, path, draw)
        write(folder, previous := file, receipt)
    (folder / layout.SEAL).write_bytes(layout.with_checksum((folder / layout.SEAL).read_bytes()))


@pytest.fixture(scope="module")
def small(text, tmp_path_factory):
    changes = "problems_per_step=4", "method.beta=0.1", "evaluation.samples=1", "data.eval.limit=1"
    run = text.train(tmp_path_factory.mktemp("small") / "run", *changes)
    metrics = run.seal.seeds["42"]
    assert all(metrics[name] for name in ("notes_admitted", "notes_revised", "groups_mixed", "kl")), metrics
    return run


def test_no_field_can_be_changed_but_the_listed_ones(small, llama, text, tmp_path):
    draw, places, options = random.Random(0), defaultdict(list), replace(llama.options, data=text.data)
    for name in (
        layout.PLAN,
        layout.SEAL,
        *(one(slot) for slot in small.slots() for one in (layout.receipt, layout.records)),
    ):
        for path in leaves(read(small.path, name)):
            if path:
                places[kind_of(name, path)].append((name, path))
    free = (*FREE, *(f"plan.config.{one}" for one in WITHOUT_EFFECT))
    bound = [kind for kind in sorted(places) if not any(fnmatchcase(kind, pattern) for pattern in free)]
    assert len(bound) > 150
    bound, passed = bound if os.environ.get("RSHD_EVERY_FIELD") else draw.sample(bound, 30), []
    for kind in ("seal.time", *bound):
        forge(small, tmp_path / "forged", *draw.choice(places[kind]), draw)
        # A plan that names another grader or other data has no use for the auditor's.
        with suppress(Refused):
            passed += [kind] * (audit(tmp_path / "forged", "updates", options).verdict == "passed")
        shutil.rmtree(tmp_path / "forged")
    assert " ".join(passed) == "seal.time", "the free field shows that the repair itself is sound"


def test_the_free_fields_are_documented():
    section = (ROOT / "docs/auditing.md").read_text().partition("## What no receipt can prove")[2]
    assert [one for one in FREE if f"`{one.removeprefix('plan.').strip('*.').split('*.')[-1]}`" not in section] == []
