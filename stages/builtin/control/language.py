"""The words and digit lists that the control task's problems and its base model's corpus have in common."""

from itertools import permutations

from rshd.stages.streams import Stream

Digits = tuple[str, ...]

CUES = ("fox", "owl", "cat", "bee")
# The place that each digit of the result is taken from.
STRATEGIES = {"copies": (0, 1, 2, 3), "reverses": (3, 2, 1, 0), "rotates": (1, 2, 3, 0), "swaps": (1, 0, 3, 2)}

_HELD_OUT = 512


def digit_lists(held_out: bool) -> list[Digits]:
    """In a fixed random order. A list's digits all differ, so exactly one strategy gives each result."""
    lists = sorted(permutations("0123456789", 4), key=lambda digits: Stream("".join(digits)).key)
    return list(lists[:_HELD_OUT] if held_out else lists[_HELD_OUT:])


def question(cue: str, digits: Digits) -> str:
    return f"Arrange {' '.join(digits)} like the {cue}."


def arranged(strategy: str, digits: Digits) -> str:
    return " ".join(digits[place] for place in STRATEGIES[strategy])
