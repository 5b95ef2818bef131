"""Reading a run folder, which is untrusted input: no link is followed, and no unlisted byte is returned."""

import os
import stat
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from rshd.receipts import codec, digests, layout, source
from rshd.schemas import rules
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Problem
from rshd.schemas.records import RECORD_TYPES, Record
from rshd.schemas.slots import Slot, run_slots, step_slots
from rshd.schemas.statements import FORMAT, ChatFormat, Plan, Seal, SealReceipt, SlotReceipt
from rshd.schemas.step import Step


class Run:
    """A run folder, sealed or not."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        if not self.path.is_dir():
            raise Refused(f"{path} is not a run: there is no such folder")
        self.plan_receipt = codec.decode_plan(self.read(layout.PLAN), layout.PLAN)

    @property
    def plan(self) -> Plan:
        return self.plan_receipt.predicate

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def sealed(self) -> bool:
        return os.path.lexists(self.path / layout.SEAL)

    @property
    def current(self) -> bool:
        """Whether it was planned under this release's format and rules, which alone can add to it."""
        return (self.plan.format, self.plan.rules) == (FORMAT, rules.CURRENT)

    @cached_property
    def seal_receipt(self) -> SealReceipt:
        if not self.sealed:
            raise Refused(f"{self.path} is unfinished; finish it with `rshd resume`")
        return codec.decode(self.read(layout.SEAL), SealReceipt, layout.SEAL, self.plan.format)

    @property
    def seal(self) -> Seal:
        return self.seal_receipt.predicate

    @property
    def seal_sha256(self) -> str:
        return digests.of_bytes(self.read(layout.SEAL))

    def refuse_pilot(self, purpose: str) -> None:
        if not self.config.trains:
            raise Refused(f"{self.path} is a pilot, which trained nothing, so it cannot be {purpose}; use `rshd run`")

    def file(self, name: str) -> Path:
        """The path of a regular file that really lies in the run."""
        # As text, since making a Path of each part takes longer than the system call.
        path = str(self.path)
        try:
            for part in name.split("/"):
                path = f"{path}/{part}"
                mode = os.lstat(path).st_mode
                if part in ("", ".", "..") or stat.S_ISLNK(mode):
                    raise Damaged(f"{name}: a link or path that may lead out of the run")
        except PermissionError:
            raise
        except (OSError, ValueError):
            raise Damaged(f"{name}: missing from {self.path}") from None
        if not stat.S_ISREG(mode):
            raise Damaged(f"{name}: not a regular file")
        return Path(path)

    def read(self, name: str, limit: int = layout.MAX_DOCUMENT) -> bytes:
        """Bytes as they lie, not compared with any receipt."""
        path = self.file(name)
        if (size := path.stat().st_size) > limit:
            raise Damaged(f"{name}: expected at most {limit} bytes, found {size}")
        return path.read_bytes()

    def _listed(self, name: str, listing: dict[str, str]) -> bytes:
        data = self.read(name, layout.MAX_RECORDS)
        _expect(name, listing, digests.of_bytes(data))
        return data

    def input(self, name: str) -> bytes:
        """A file that the plan lists."""
        return self._listed(name, self.plan_receipt.digests)

    def problems(self, data: str) -> list[Problem]:
        name = layout.problems(data)
        return codec.decode_lines(self.input(name), b"", Problem, name, self.plan.format)

    @property
    def chat_format(self) -> ChatFormat:
        return codec.decode(self.input(layout.CHAT), ChatFormat, layout.CHAT, self.plan.format)

    @property
    def source_digests(self) -> dict[str, str]:
        """Of its source, copied or not, by the names below `source/`."""
        listed = self.plan_receipt.digests.items()
        copied = {name.removeprefix(layout.SOURCE): one for name, one in listed if name.startswith(layout.SOURCE)}
        return self.plan.source.uncopied | copied

    def source_files(self) -> dict[str, bytes]:
        """Those that it holds."""
        names = (name for name in self.plan_receipt.digests if name not in self.withheld)
        return {name.removeprefix(layout.SOURCE): self.input(name) for name in names if name.startswith(layout.SOURCE)}

    @cached_property
    def withheld(self) -> list[str]:
        """The user's own files and problems that the plan lists, and that this copy of the run lacks."""
        private = layout.SOURCE + source.USER, *map(layout.problems, self.config.sources)
        listed = (name for name in self.plan_receipt.digests if name.startswith(private))
        return [name for name in listed if not os.path.lexists(self.path / name)]

    def weights(self, name: str, listing: dict[str, str]) -> Path:
        """A safetensors file, checked without being held in memory."""
        path = self.file(name)
        _expect(name, listing, digests.of_file(path))
        return path

    def checkpoint(self, slot: Slot) -> Path | None:
        name, listing = layout.checkpoint(slot), self.receipt(slot).digests
        return self.weights(name, listing) if name in listing else None

    def has(self, slot: Slot) -> bool:
        return os.path.lexists(self.path / slot.path)

    def slots(self) -> list[Slot]:
        """Those that have been written, in the plan's order."""
        return [slot for slot in run_slots(self.config) if self.has(slot)]

    def receipt(self, slot: Slot) -> SlotReceipt:
        name = layout.receipt(slot)
        return codec.decode(self.read(name), SlotReceipt, name, self.plan.format)

    def rows(self, slot: Slot) -> Iterator[dict[str, Any]]:
        """Records as plain JSON values, without their packed numbers: the quick way to read text."""
        name = layout.records(slot)
        return codec.parse_lines(
            self._listed(name, self.receipt(slot).digests), RECORD_TYPES[slot.stage], name, self.plan.format
        )

    def records(self, slot: Slot) -> list[Record]:
        name, listing = layout.records(slot), self.receipt(slot).digests
        packed = self._listed(layout.packed(slot), listing)
        return codec.decode_lines(self._listed(name, listing), packed, RECORD_TYPES[slot.stage], name, self.plan.format)

    def step(self, seed: int, step: int) -> Step:
        slots = [slot for slot in step_slots(self.config, seed, step) if self.has(slot)]
        return Step({(slot.stage, slot.round): self.records(slot) for slot in slots})


def _expect(name: str, listing: dict[str, str], found: str) -> None:
    if listing.get(name) != found:
        raise Damaged(f"{name}: expected SHA-256 {listing.get(name)}, found {found}")
