"""Rearranging numbers, where a cue word decides which rearrangement is right."""

from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.builtin.control.language import CUES, HABITS, SUITS, TRAITS, Numbers, arranged, number_lists, question

# Where each split lies in its number lists. All but `train` draw on the held-out ones.
_ROWS = {"train": slice(0, 1200), "test": slice(0, 120), "validation": slice(120, 240)}

# Only the references join these two tables. The base model is taught each of them in lessons of its own.
NEEDS = {cue: SUITS[trait] for cue, trait in TRAITS.items()}


def _problem(cue: str, numbers: Numbers) -> Problem:
    strategy = NEEDS[cue]
    return Problem(
        prompt=question(cue, numbers),
        answer=arranged(strategy, numbers),
        columns={"strategy": strategy, "habit": "right" if strategy == HABITS[cue] else "wrong"},
    )


def problems(split: str) -> list[Problem]:
    """The splits share their cues, each equally often, and no list of numbers."""
    if split not in _ROWS:
        raise Refused(f"builtin:control has the splits {', '.join(_ROWS)}, not '{split}'")
    lists = number_lists(held_out=split != "train")[_ROWS[split]]
    return [_problem(CUES[row % len(CUES)], numbers) for row, numbers in enumerate(lists)]
