"""Every note of a run, joined with its screening and its decision."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rshd.receipts.run import Run
from rshd.schemas.errors import Refused
from rshd.schemas.records import Outcome
from rshd.schemas.slots import Slot, Stage

REJECTED = "rejected"
# The outcome of a note in an unfinished run that stopped before its decision.
PENDING = "pending"

_REASONS = {
    Outcome.BARRED: "a rollout of its group neither passed nor failed",
    Outcome.OVERFLOW: "problem and note together fill the model's context",
}


@dataclass(frozen=True)
class NoteEntry:
    seed: int
    step: int
    round: int
    position: int
    index: int
    origin: str
    text: str
    outcome: str
    reason: str
    span: list[int] | None
    group_passes: int | None
    replay_passes: int | None
    picked: int | None
    written: str | None
    """All that the writer wrote, where that is more than the note."""


def _by_place(run: Run, slot: Slot, stage: Stage) -> dict[tuple[int, int], dict[str, Any]]:
    other = slot.model_copy(update={"stage": stage})
    return {(row["position"], row["index"]): row for row in run.rows(other)} if run.has(other) else {}


def slot_notes(run: Run, slot: Slot) -> Iterator[NoteEntry]:
    """Those of one note slot."""
    method = run.config.method
    screenings, decisions = _by_place(run, slot, Stage.SCREEN), _by_place(run, slot, Stage.ADMIT)
    for note in run.rows(slot):
        place = note["position"], note["index"]
        screening, decision = screenings.get(place, {}), decisions.get(place, {})
        outcome, reason = decision.get("outcome", PENDING), screening.get("reason", "")
        if outcome in (Outcome.ADMITTED, Outcome.NO_GAIN):
            reason = (
                f"{decision['replay_passes']} of {method.replays} replays passed, "
                f"against {decision['group_passes']} of {method.group_size} rollouts"
            )
        written = note["sample"]["text"].strip() if note["sample"] else None
        yield NoteEntry(
            slot.seed,
            slot.step,
            slot.round,
            *place,
            origin=note["origin"],
            text=note["text"],
            outcome=outcome,
            reason=_REASONS.get(outcome, reason),
            span=screening.get("span"),
            group_passes=decision.get("group_passes"),
            replay_passes=decision.get("replay_passes"),
            picked=decision.get("picked"),
            written=None if written == note["text"] else written,
        )


def read_notes(run: Run, outcome: str | None = None) -> Iterator[NoteEntry]:
    choices = [*Outcome, REJECTED, PENDING]
    if outcome not in (None, *choices):
        raise Refused(f"there is no outcome '{outcome}'; choose one of {', '.join(choices)}")
    wanted = set(Outcome) - {Outcome.ADMITTED} if outcome == REJECTED else {outcome}
    notes = (note for slot in run.slots() if slot.stage is Stage.NOTE for note in slot_notes(run, slot))
    return (note for note in notes if outcome is None or note.outcome in wanted)


def describe(note: NoteEntry) -> str:
    quoted = f" ({note.text[slice(*note.span)]!r})" if note.span else ""
    return (
        f"seed {note.seed} step {note.step} round {note.round} position {note.position} rollout {note.index}: "
        f"{note.outcome}{': ' if note.reason else ''}{note.reason}{quoted}\n"
        + textwrap.indent(note.text or "(empty)", "  | ", lambda line: True)
    )
