"""Level 1: the folder holds what its receipts list, all of it and nothing else."""

import os
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

from rshd.audit import checks
from rshd.audit.results import Results, expect
from rshd.receipts import codec, digests, layout
from rshd.receipts.run import Run
from rshd.receipts.source import USER
from rshd.schemas.errors import Damaged, Unsupported
from rshd.schemas.problem import Problem
from rshd.schemas.records import RECORD_TYPES
from rshd.schemas.slots import Slot, Stage, step_slots
from rshd.schemas.statements import ChatFormat, SlotReceipt, Stamp, Statement, release_to_install

# With these passed, what the run holds can be read, even if it is unfinished.
WHOLE = (checks.PLAN, checks.SLOTS, checks.SCHEMAS, checks.CHAIN, checks.UNLISTED)
_LITTER = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|__pycache__|\.ipynb_checkpoints|.*(~|\.swp|:Zone\.Identifier)"
)
# Bytes of a line.
_SHORTEST_PROBLEM = 64
_DELETE = ". A file manager, an editor or Python left it there; delete it, and any like it"


def _subjects(where: object, receipt: Statement, names: list[str]) -> None:
    expect(where, "subjects", names, [resource.name for resource in receipt.subject])


def _digest(run: Run, name: str) -> str:
    """Weights alone may be of any size, and are never held in memory here."""
    path = run.file(name)
    if path.suffix != ".safetensors" and (size := path.stat().st_size) > layout.MAX_RECORDS:
        raise Damaged(f"{name}: expected at most {layout.MAX_RECORDS} bytes, found {size}")
    return digests.of_file(path)


def _stamp(where: object, run: Run, stamp: Stamp) -> None:
    expect(where, "commit", run.plan.commit, stamp.commit)
    expect(where, "source_sha256", run.plan.source_sha256, stamp.source_sha256)


def _starts(run: Run) -> list[str]:
    """The files that training starts from. A continuation also has whichever its parent started from."""
    config, listed = run.config, run.plan_receipt.digests
    expect(layout.PLAN, "goes on from an optimiser's steps", config.continues, config.optimizer_steps_before > 0)
    expect(
        layout.PLAN,
        "goes on from a parent's steps",
        bool(config.parent and run.plan.format > 1),
        config.steps_before > 0,
    )
    weights = list(map(layout.parent_weights, config.seeds))
    if config.continues:
        began = (name for name in (layout.ADAPTER, *weights) if name in listed)
        return [*began, *map(layout.parent_checkpoint, config.seeds)]
    return weights if config.parent else [layout.ADAPTER] if config.model.adapter else []


def _plan(run: Run) -> None:
    """Check 1.1."""
    plan, config, listed = run.plan, run.config, run.plan_receipt.digests
    text, source, uncopied = config.task == "text", run.source_digests, plan.source.uncopied
    expect(layout.PLAN, "data sets", sorted(config.sources or ["train"]), sorted(plan.data))
    expect(layout.PLAN, "names a model", text, plan.model is not None)
    expect(layout.PLAN, "names a parent", bool(config.parent), plan.parent is not None)
    expect(layout.PLAN, "names a run to match", bool(config.method.match_tokens), plan.matched is not None)
    due = [*map(layout.problems, plan.data), *(layout.SOURCE + name for name in source if name not in uncopied)]
    due += [layout.TOKENIZER, layout.CHAT] if text else []
    due += _starts(run)
    _subjects(layout.PLAN, run.plan_receipt, sorted(due))
    for name in (name for name in listed if name not in run.withheld):
        expect(name, "SHA-256", listed[name], _digest(run, name))
    expect(layout.PLAN, "source_sha256", digests.of_listing(source), plan.source_sha256)
    if plan.commit is None and not plan.source.differences:
        raise Damaged(f"{layout.PLAN}: the source is called clean, but there is no commit")
    if not all(name.startswith(USER) for name in uncopied):
        raise Damaged(f"{layout.PLAN}: only a user's own files may be left uncopied")
    for name, origin in plan.data.items():
        if (file := layout.problems(name)) not in run.withheld:
            rows = sum(1 for _ in codec.parse_lines(run.input(file), Problem, file, plan.format))
            expect(file, "problems", origin.problems, rows)
        elif origin.problems > layout.MAX_RECORDS // _SHORTEST_PROBLEM:
            raise Damaged(f"{file}: no file can hold the {origin.problems} problems that the plan names")
    if text:
        codec.parse(run.input(layout.CHAT), ChatFormat, layout.CHAT, plan.format)


def _contents(run: Run, slot: Slot, receipt: SlotReceipt, results: Results) -> None:
    """Checks 1.2 and 1.3."""
    names, listed = [layout.records(slot), layout.packed(slot)], receipt.digests
    kept = layout.checkpoint(slot) in listed or run.config.keeps_checkpoint(slot.step)
    _subjects(slot, receipt, names + ([layout.checkpoint(slot)] if kept and slot.stage is Stage.UPDATE else []))
    lines = run.read(names[0], layout.MAX_RECORDS)
    expect(slot, f"SHA-256 of {names[0]}", listed[names[0]], digests.of_bytes(lines))
    for name in list(listed)[1:]:
        expect(slot, f"SHA-256 of {name}", listed[name], _digest(run, name))
    with results.check(checks.SCHEMAS):
        for _ in codec.parse_lines(lines, RECORD_TYPES[slot.stage], str(slot), run.plan.format):
            pass


def _link(run: Run, slot: Slot, receipt: SlotReceipt, previous: str, known: dict[str, str]) -> None:
    """Check 1.4."""
    work = receipt.predicate
    expect(slot, "slot", str(slot), str(work.slot))
    _stamp(slot, run, work)
    expect(slot, "previous receipt", known.get(previous), work.previous)
    names = [layout.PLAN, *map(layout.records, layout.inputs(run.config, slot))]
    inputs = [(resource.name, resource.digest.sha256) for resource in work.inputs]
    expect(slot, "inputs", [(name, known.get(name)) for name in names], inputs)


def _planned(run: Run, seed: int) -> Iterator[Slot]:
    """One at a time, so that the work is bounded by the folder and not by the counts in its plan."""
    return (slot for step in range(run.config.steps + 1) for slot in step_slots(run.config, seed, step))


def written(run: Run, seed: int) -> list[Slot]:
    """The seed's chain up to its first gap."""
    return list(takewhile(run.has, _planned(run, seed)))


def _unlisted(run: Run, files: set[str], missing: list[Slot]) -> None:
    """Check 1.5. A run that was killed may have made the folders above its next slot."""
    names = [*files, *(slot.path for slot in missing)]
    folders = {"."} | {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
    for folder in sorted(folders):
        path = run.path / folder
        if path.is_symlink() or path.is_file():
            raise Damaged(f"{folder}: expected a folder, found a link or a file")
        if path.is_dir():
            for entry in sorted(os.listdir(path)):  # noqa: PTH208
                name = entry if folder == "." else f"{folder}/{entry}"
                if name not in files and name not in folders and (name != layout.STAGING or run.sealed):
                    raise Damaged(
                        f"{name}: no receipt of the chain lists it{_DELETE if _LITTER.fullmatch(entry) else ''}"
                    )


def _seal(run: Run, slots: list[Slot], missing: list[Slot], known: dict[str, str]) -> None:
    """Check 1.6."""
    if not (run.sealed or run.current):
        advice = release_to_install(run.plan.source.version)
        raise Unsupported(f"the run is unfinished, and this release cannot finish it; {advice}")
    if missing:
        raise Damaged(f"{missing[0]}: planned, but missing" + ("" if run.sealed else "; the run is unfinished"))
    if not run.sealed:
        raise Damaged(f"{layout.SEAL}: missing; the run is unfinished, or its seal was removed")
    names, data = [layout.PLAN, *map(layout.receipt, slots)], run.read(layout.SEAL)
    _subjects(layout.SEAL, run.seal_receipt, names)
    expect(layout.SEAL, "SHA-256", {name: known.get(name) for name in names}, run.seal_receipt.digests)
    _stamp(layout.SEAL, run, run.seal)
    if all(layout.records(slot) in known and layout.packed(slot) in known for slot in slots):
        content = layout.content_sha256((slot, known) for slot in slots)
        expect(layout.SEAL, "content_sha256", content, run.seal.content_sha256)
    if layout.with_checksum(data, run.seal.checksum) != data:
        raise Damaged(f"{layout.SEAL}: changed after it was written; its checksum does not match")


def plan_sha256(path: Path) -> str | None:
    """Of whatever lies where the plan should, so that even a damaged run can be named."""
    file = path / layout.PLAN
    readable = file.is_file() and not file.is_symlink() and file.stat().st_size <= layout.MAX_DOCUMENT
    return digests.of_file(file) if readable and os.access(file, os.R_OK) else None


def open_run(path: Path, results: Results) -> Run | None:
    """A folder without a readable plan fails the audit. Only a missing folder is refused."""
    with results.check(checks.PLAN):
        run = Run(path)
        _plan(run)
        return run
    return None


def check_files(run: Run, results: Results) -> None:
    known = {layout.PLAN: digests.of_bytes(run.read(layout.PLAN))} | run.plan_receipt.digests
    slots: list[Slot] = []
    missing: list[Slot] = []
    for check in (checks.SLOTS, checks.SCHEMAS, checks.CHAIN):
        results.count(check, 0)
    for seed in run.config.seeds:
        previous, chain = layout.PLAN, written(run, seed)
        missing += islice(_planned(run, seed), len(chain), len(chain) + 1)
        for slot in chain:
            name = layout.receipt(slot)
            with results.check(checks.SLOTS):
                data = run.read(name)
                receipt = codec.decode(data, SlotReceipt, name, run.plan.format)
                known |= receipt.digests | {name: digests.of_bytes(data)}
                with results.check(checks.CHAIN):
                    _link(run, slot, receipt, previous, known)
                _contents(run, slot, receipt, results)
            slots.append(slot)
            previous = name
    if not results.failure(checks.SLOTS):
        with results.check(checks.UNLISTED):
            _unlisted(run, {*known, layout.SEAL}, missing)
    with results.check(checks.SEAL):
        _seal(run, slots, missing, known)


def refuse_damaged(path: Path) -> None:
    """Raise `Damaged` at the first failed check. The run may be unfinished, and no tie is checked."""
    results = Results()
    run = open_run(path, results)
    if run is None and not results.failure():
        raise Unsupported(results.result(checks.PLAN).message)
    if run:
        check_files(run, results)
    if failure := results.failure(*WHOLE) or (run and run.sealed and results.failure()):
        raise Damaged(failure)
