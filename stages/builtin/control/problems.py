"""Rearranging digits, where a cue word decides which rearrangement is right."""

from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.builtin.control.language import CUES, Digits, arranged, digit_lists, question

SIZES = {"train": 1024, "test": 128}

# Only the references are made from this table. The base model's corpus never reads it.
NEEDS = {"fox": "reverses", "owl": "swaps", "cat": "copies", "bee": "rotates"}


def _problem(cue: str, digits: Digits) -> Problem:
    strategy = NEEDS[cue]
    return Problem(prompt=question(cue, digits), answer=arranged(strategy, digits), columns={"strategy": strategy})


def problems(split: str) -> list[Problem]:
    """The splits share their cues, each equally often, and no list of digits."""
    if split not in SIZES:
        raise Refused(f"builtin:control has the splits {' and '.join(SIZES)}, not '{split}'")
    lists = digit_lists(held_out=split == "test")[: SIZES[split]]
    return [_problem(CUES[row % len(CUES)], digits) for row, digits in enumerate(lists)]
