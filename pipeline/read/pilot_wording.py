"""A pilot's findings in plain words."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from rshd.read.pilot import SMALLEST_GAIN, Findings, Gain
from rshd.schemas.config import Arm

_FEW_ALL_FAIL = 0.1
_WORTH = f"{100 * SMALLEST_GAIN:.0f} points"


def _verdict(found: Findings) -> Iterator[str]:
    if found.chance_beaten:
        yield "Replays with a note passed more often than chance allows."
    elif found.chance and found.chance.high < 0:
        yield "Replays with a note passed less often than attempts without one."
    if found.selection_beaten:
        yield "Admitted notes did better than other notes and than none, on replays that had no part in admitting them."
    if found.arm in (Arm.PLACEBO, Arm.SHUFFLED):
        yield f"These were the notes of the control {found.arm}, so this is no verdict on RSHD."
    elif found.chance_beaten or found.selection_beaten:
        yield "That supports trying RSHD here. Only a comparison of trained arms can show a better model."
    elif found.problems_to_settle:
        yield "Neither test shows that notes help, so this pilot gives no reason to prefer RSHD to GRPO."
    else:
        yield f"Both tests rule out a gain of {_WORTH}. That supports GRPO over RSHD, with these prompts."


def conclusion(found: Findings) -> list[str]:
    if found.usable_share is None:
        return ["No attempt was graded as wrong, so no note was written. RSHD has nothing to work on here."]
    said = list(_verdict(found))
    for name, problems in found.problems_to_settle.items():
        said.append(
            f"The {name} test is open. About {problems:,} problems would settle it: they would find a gain of the "
            f"size seen, or of {_WORTH} if that is more, four times in five."
            if problems
            else f"The {name} test is open, and too few notes were replayed or admitted to say what would settle it. "
            f"Try pilot.problems={4 * found.problems}."
        )
    if found.usable_share < 0.5:
        said.append("Most notes were unusable. Read them with `rshd notes`; see prompts.note and sampling.note_tokens.")
    if found.cut_off_share > 0.5:
        said.append("Most attempts were cut off, so their failures are mostly of length. Raise sampling.max_tokens.")
    if found.all_fail_share < _FEW_ALL_FAIL:
        said.append("Few groups failed entirely, and it is in those that RSHD has a signal which GRPO lacks.")
    return said


def as_data(found: Findings) -> dict[str, Any]:
    return asdict(found) | {"conclusion": conclusion(found)}


def _points(gain: Gain | None) -> str:
    if gain is None:
        return "too few notes to test"
    return f"{100 * gain.mean:+.1f} points (95% interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f})"


def describe(found: Findings) -> str:
    outcomes = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in found.notes.items() if count)
    rows = {
        "pilot": found.run,
        "content": found.content_sha256,
        "problems": found.problems,
        "pass rate": f"{found.pass_rate:.1%}",
        "groups that all failed": f"{found.all_fail_share:.1%}",
        "attempts cut off": f"{found.cut_off_share:.1%}",
        "notes": "none" if found.usable_share is None else f"{found.usable_share:.1%} usable: {outcomes}",
        "notes over chance": _points(found.chance),
        "admitted over other notes": _points(found.selection_over_others),
        "admitted over no note": _points(found.selection_over_none),
    } | {
        f"{found.training_steps} step(s) of {arm}": f"{cost.tokens:,} tokens, {timedelta(seconds=round(cost.seconds))}"
        for arm, cost in (("RSHD", found.rshd), ("GRPO", found.grpo))
    }
    projected = "Costs are projected for one seed on the pilot's machine, if lengths and pass rate stay as they are."
    return "\n".join([*(f"{name:26} {value}" for name, value in rows.items()), "", *conclusion(found), projected])
