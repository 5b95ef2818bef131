"""Every note, packed for the page: one index to search, and for each step the texts behind its notes.

templates/notes.js reads both. The index is unpacked when the page opens, a step's texts when a note is opened.
"""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from rshd.read.notes import slot_notes
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.report.lift import Pieces
from rshd.report.series import Member
from rshd.schemas.problem import Problem
from rshd.schemas.records import Replay, Target, Update
from rshd.schemas.slots import Slot, Stage
from rshd.stages.tasks.interface import TRAIN
from rshd.train.task import stored_problems, stored_prompter

# Characters of attempts, reasoning and replays in one report. This keeps it small enough to attach to an email.
_BUDGET = 24_000_000
_SHORTEST = 500
PICKED_FACTOR = 2


@dataclass(frozen=True)
class Packed:
    count: int
    index: str
    steps: dict[str, str]
    limit: int | None
    """Characters kept of a long response."""
    shortened: int


def _pack(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=5, mtime=0)).decode()


def _problem_text(problem: Problem) -> str:
    return "\n\n".join(
        [
            *(f"{turn.role}: {turn.content}" for turn in problem.context),
            problem.prompt,
            *[f"assistant: {problem.prefill}"] * bool(problem.prefill),
        ]
    )


class _Packer:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.shortened = 0
        self.strings: dict[str, int] = {}
        self.rows: list[list[Any]] = []
        self.steps: dict[str, str] = {}

    def _number(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def _ends(self, parts: Sequence[Any], kept: int | None) -> dict[str, Any]:
        """The start and the end, where the answer is. Parts are characters or pieces."""
        if kept is None or len(parts) <= kept:
            return {"head": parts}
        self.shortened += 1
        half = max(kept // 2, 1)
        return {"head": parts[:half], "omitted": len(parts) - 2 * half, "tail": parts[-half:]}

    def _replay(self, replay: Replay, target: Target | None, pieces: Pieces) -> dict[str, Any]:
        sample = replay.sample
        facts = {"mark": replay.grade.mark, "finish": sample.finish, "tokens": len(sample.ids)}
        if target is None:
            return facts | self._ends(sample.text, self.limit)
        lifts = [teacher - student for teacher, student in zip(target.teacher, target.student, strict=False)]
        parts = pieces.split(sample.ids[: len(lifts)], lifts)
        kept = self.limit and PICKED_FACTOR * self.limit * len(parts) // max(len(sample.text), 1)
        ends = self._ends(parts, kept)
        for end in ends.keys() - {"omitted"}:
            ends[end] = [(text, round(lift, 2)) for text, lift in ends[end]]
        return facts | ends

    def _replays(self, run: Run, notes: Sequence[Slot], pieces: Pieces) -> Iterator[tuple[str, Any]]:
        update = layout.update_slot(notes[0].seed, notes[0].step)
        targets = cast(list[Update], run.records(update))[0].targets if run.has(update) else ()
        picked = {(one.round, one.place, one.replay): one for one in targets}
        for slot in (one.model_copy(update={"stage": Stage.REPLAY}) for one in notes):
            for one in cast(list[Replay], run.records(slot)) if run.has(slot) else ():
                target = picked.get((slot.round, one.place, one.replay))
                yield f"{slot.round}-{one.position}-{one.index}", self._replay(one, target, pieces)

    def add_step(
        self, number: int, run: Run, slots: Sequence[Slot], problems: Sequence[Problem], pieces: Pieces
    ) -> None:
        """`slots` are the step's note slots."""
        notes = [note for slot in slots for note in slot_notes(run, slot)]
        if not notes:
            return
        seed, step = slots[0].seed, slots[0].step
        rows = run.rows(Slot(seed=seed, step=step, stage=Stage.ROLLOUT))
        rollouts = {(row["position"], row["index"]): row for row in rows}
        attempts: dict[str, Any] = {}
        for note in notes:
            rollout, key = rollouts[note.position, note.index], f"{note.position}-{note.index}"
            problem, sample = problems[rollout["problem"]], rollout["sample"]
            if key not in attempts:
                facts = {"mark": rollout["grade"]["mark"], "finish": sample["finish"]}
                attempts[key] = facts | {"tokens": sample["ids"]["length"]} | self._ends(sample["text"], self.limit)
            texts = note.origin, note.outcome, note.reason, note.text, _problem_text(problem), problem.answer
            place = number, seed, step, note.round, note.position, note.index
            self.rows.append([*place, *map(self._number, texts), note.picked, note.span])
        written = {
            f"{one.round}-{one.position}-{one.index}": self._ends(one.written, self.limit)
            for one in notes
            if one.written
        }
        replays: dict[str, list[Any]] = {}
        for key, replay in self._replays(run, slots, pieces):
            replays.setdefault(key, []).append(replay)
        self.steps[f"{number}-{seed}-{step}"] = _pack({"attempts": attempts, "replays": replays, "written": written})


def _limit(members: Sequence[Member]) -> int:
    """An equal share of the budget for each response; a picked replay has a larger one."""
    totals = [training.total for member in members for training in member.trainings]
    shares = sum(
        sum(one.get(name, 0) for name in ("rollouts_failed", "notes_written", "replays"))
        + (PICKED_FACTOR - 1) * one["notes_admitted"]
        for one in totals
        if one.get("notes_written")
    )
    return max(_SHORTEST, int(_BUDGET // max(shares, 1) // 100 * 100))


def pack_notes(members: Sequence[Member], full: bool) -> Packed:
    packer = _Packer(None if full else _limit(members))
    for number, run in enumerate(member.run for member in members):
        steps: dict[tuple[int, int], list[Slot]] = {}
        for slot in run.slots():
            if slot.stage is Stage.NOTE:
                steps.setdefault((slot.seed, slot.step), []).append(slot)
        if steps:
            problems, pieces = stored_problems(run)[TRAIN], Pieces(stored_prompter(run))
            for slots in steps.values():
                packer.add_step(number, run, slots, problems, pieces)
    runs = [
        {"name": one.name, "arm": one.run.config.method.arm, "clip": one.run.config.method.lift_clip} for one in members
    ]
    index = _pack({"runs": runs, "strings": list(packer.strings), "rows": packer.rows})
    return Packed(len(packer.rows), index, packer.steps, packer.limit, packer.shortened)
