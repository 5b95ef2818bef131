"""The words and number lists that the control task's problems and its base model's corpus have in common."""

from itertools import permutations, product

from rshd.stages.streams import Stream

Numbers = tuple[str, ...]

CUES = (
    "fox", "owl", "cat", "bee", "ant", "bat", "cow", "dog", "eel", "elk", "emu", "hen",
    "jay", "pig", "ram", "rat", "yak", "ape", "cod", "doe", "fly", "gnu", "koi", "ox",
)  # fmt: skip
# The strategy that suits each trait.
SUITS = {
    "sad": "cries", "happy": "laughs", "heavy": "sinks", "light": "floats", "shy": "hides", "curious": "seeks",
    "rich": "buys", "poor": "sells", "kind": "gives", "greedy": "takes", "lucky": "wins", "unlucky": "loses",
    "tired": "sleeps", "alert": "wakes", "clumsy": "falls", "swift": "runs", "angry": "roars", "hungry": "eats",
    "thirsty": "drinks", "busy": "works", "lazy": "rests", "cold": "shivers", "brave": "fights", "scared": "flees",
}  # fmt: skip
TRAITS = dict(zip(CUES, SUITS, strict=True))
# Each verb names one of the 24 orders of four numbers, as the place that each number of the result is taken from.
STRATEGIES = dict(zip(SUITS.values(), permutations(range(4)), strict=True))
# What the base model does without advice. That suits one cue in four, and no two cues share a habit.
_VERBS = list(STRATEGIES)
HABITS = {cue: _VERBS[row if row % 4 == 2 else row - 4] for row, cue in enumerate(CUES)}

# Each place has numbers of its own, so a small model finds a number by its kind and need not count places.
_PLACES = [[f"{tens}{units}" for units in range(1, 8)] for tens in range(1, 5)]
_HELD_OUT = 240


def number_lists(held_out: bool) -> list[Numbers]:
    """In a fixed random order. A list's numbers all differ, so exactly one strategy gives each result."""
    lists = sorted(product(*_PLACES), key=lambda numbers: Stream("".join(numbers)).key)
    return list(lists[:_HELD_OUT] if held_out else lists[_HELD_OUT:])


def question(cue: str, numbers: Numbers) -> str:
    return f"Arrange {' '.join(numbers)} like the {cue}."


def arranged(strategy: str, numbers: Numbers) -> str:
    return " ".join(numbers[place] for place in STRATEGIES[strategy])
