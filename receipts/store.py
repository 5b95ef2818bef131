"""Writing a run. Everything is built apart and renamed into place, once; there is no way to rewrite."""

import errno
import fcntl
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from rshd.receipts import codec, digests, layout
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.errors import Refused, Unsupported
from rshd.schemas.records import Record
from rshd.schemas.slots import Slot, run_slots, step_slots
from rshd.schemas.statements import (
    Environment,
    Plan,
    PlanReceipt,
    Seal,
    SealReceipt,
    SlotReceipt,
    Spread,
    Work,
    release_to_install,
    resources,
)

# A file's bytes, or a function that writes them at a path.
Content = bytes | Callable[[Path], object]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise Refused(
            f"{path} exists, and a run is never appended to or overwritten. Choose a new folder; "
            "finish an interrupted run with `rshd resume`; train further with `--set parent=RUN`."
        )
    refuse_inside_run(path)


def refuse_inside_run(path: Path) -> None:
    for folder in path.resolve().parents:
        if (folder / layout.PLAN).is_file() and (folder / layout.SOURCE).is_dir():
            raise Refused(f"{path} lies inside the run {folder}, which cannot be added to; choose another folder")


def _put(path: Path, content: Content) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
        return digests.of_bytes(content)
    content(path)
    return digests.of_file(path)


def _flush(staged: Path) -> None:
    """Without this, a power cut could leave a renamed slot with empty files."""
    for path in [staged] if staged.is_file() else [path for path in staged.rglob("*") if path.is_file()]:
        with path.open("rb") as file:
            os.fsync(file.fileno())


def create(path: Path, plan: Plan, files: Mapping[str, Content]) -> Run:
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        staged = Path(scratch, "run")
        subject = resources({name: _put(staged / name, files[name]) for name in sorted(files)})
        _put(staged / layout.PLAN, codec.encode(PlanReceipt(subject=subject, predicate=plan)))
        _flush(staged)
        try:
            staged.rename(path)
        except OSError as error:
            # Another process won the race for this name.
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                refuse_existing(path)
            raise
    return Run(path)


def _discard(staging: Path) -> None:
    if staging.is_dir() and not staging.is_symlink():
        shutil.rmtree(staging)
    elif os.path.lexists(staging):
        staging.unlink()


def own_source_command(run: Run) -> str:
    """For a run that the installed rshd cannot finish. `-B` keeps bytecode out of the run."""
    source, folder = (shlex.quote(str(one)) for one in (run.path / layout.SOURCE, run.path))
    return f"PYTHONPATH={source} {shlex.quote(sys.executable)} -B -P -m rshd resume {folder}"


@contextmanager
def writing(run: Run) -> Iterator["Store"]:
    """Hold the run's lock, which dies with the process and leaves no file behind."""
    if not (run.sealed or run.current):
        raise Unsupported(
            f"{run.path} was planned under another format or other rules. To finish it, "
            f"{release_to_install(run.plan.source.version)}; or, if you trust its code, run: {own_source_command(run)}"
        )
    folder = os.open(run.path, os.O_RDONLY)
    staging = run.path / layout.STAGING
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"another process is writing {run.path}; wait for it, or stop it") from None
        _discard(staging)
        try:
            yield Store(run, staging)
        finally:
            _discard(staging)
    finally:
        os.close(folder)


class Store:
    def __init__(self, run: Run, staging: Path) -> None:
        self.run = run
        self._staging = staging
        # A slot's inputs lie in its own step and the one before, so memory need not grow with the run.
        self._receipt = lru_cache(maxsize=32)(run.receipt)

    def _stamp(self) -> dict[str, Any]:
        return {"commit": self.run.plan.commit, "source_sha256": self.run.plan.source_sha256, "time": now()}

    def _digest(self, name: str) -> str:
        return digests.of_bytes(self.run.read(name))

    def _refuse_sealed(self) -> None:
        if self.run.sealed:
            raise Refused(f"{self.run.path} is sealed. To train further, start a run with `--set parent=RUN`.")

    def _move_in(self, name: str) -> None:
        _flush(self._staging)
        (self.run.path / name).parent.mkdir(parents=True, exist_ok=True)
        self._staging.rename(self.run.path / name)

    def write(
        self,
        slot: Slot,
        records: Sequence[Record],
        metrics: Metrics,
        environment: Environment,
        seconds: float,
        checkpoint: Content | None = None,
    ) -> None:
        self._refuse_sealed()
        config = self.run.config
        planned = slot.seed in config.seeds and slot.step <= config.steps
        if not planned or slot not in step_slots(config, slot.seed, slot.step):
            raise Refused(f"{slot} is not in the plan, and a run cannot be extended")
        if self.run.has(slot):
            raise Refused(f"{slot} is already written, and a slot is written once")
        lines, packed = codec.encode_lines(records)
        if max(len(lines), len(packed)) > layout.MAX_RECORDS:
            raise Refused(f"{slot} needs more than {layout.MAX_RECORDS} bytes; use fewer problems per step")
        files: dict[str, Content] = {layout.records(slot): lines, layout.packed(slot): packed}
        if checkpoint is not None:
            files[layout.checkpoint(slot)] = checkpoint
        inputs = {layout.PLAN: self._digest(layout.PLAN)}
        for earlier in layout.inputs(config, slot):
            inputs[layout.records(earlier)] = self._receipt(earlier).digests[layout.records(earlier)]
        previous = layout.before(config, slot)
        work = Work(
            **self._stamp(),
            slot=slot,
            inputs=resources(inputs),
            previous=self._digest(layout.receipt(previous) if previous else layout.PLAN),
            metrics=metrics,
            environment=environment,
            seconds=seconds,
        )
        subject = resources({name: _put(self._staging / Path(name).name, content) for name, content in files.items()})
        receipt = SlotReceipt(subject=subject, predicate=work)
        _put(self._staging / Path(layout.receipt(slot)).name, codec.encode(receipt))
        self._move_in(slot.path)

    def seal(self, seeds: dict[str, Metrics], summary: dict[str, Spread], remarks: Sequence[str]) -> None:
        self._refuse_sealed()
        slots = run_slots(self.run.config)
        content = layout.content_sha256((slot, self._receipt(slot).digests) for slot in slots)
        seal = Seal(
            **self._stamp(),
            checksum=layout.BLANK_CHECKSUM,
            content_sha256=content,
            remarks=tuple(remarks),
            seeds=seeds,
            summary=summary,
        )
        subject = resources({name: self._digest(name) for name in [layout.PLAN, *map(layout.receipt, slots)]})
        blank = codec.encode(SealReceipt(subject=subject, predicate=seal))
        _put(self._staging, layout.with_checksum(blank))
        self._move_in(layout.SEAL)
