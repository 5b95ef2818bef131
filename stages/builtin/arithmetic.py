"""Short arithmetic word problems, generated so that a first run needs no data download."""

import itertools

from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.streams import Stream

SIZES = {"train": 2000, "test": 200}

_THINGS = ("apples", "pencils", "marbles", "stamps", "books", "shells", "coins", "cards")
_HOLDERS = ("A shop", "A school", "A club", "A market stall")


def _problem(seed: int, number: int) -> Problem:
    def draw(what: str, low: int, high: int) -> int:
        return low + Stream(f"rshd/arithmetic/{seed}/{number}/{what}").below(high - low + 1)

    things, holder = _THINGS[draw("things", 0, 7)], _HOLDERS[draw("holder", 0, 3)]
    a, b, c, d = draw("a", 12, 60), draw("b", 2, 11), draw("c", 2, 9), draw("d", 2, 30)
    level, story, answer = (
        (1, f"has {a} {things} and gets {d} more. How many {things} does it have now?", a + d),
        (1, f"has {a} {things} and gives away {b}. How many {things} are left?", a - b),
        (1, f"has {c} boxes with {b} {things} in each. How many {things} does it have?", c * b),
        (2, f"has {a} {things}, gets {d} more, then loses {b}. How many {things} are left?", a + d - b),
        (2, f"has {c} boxes of {b} {things}, and {d} loose ones. How many {things} does it have?", c * b + d),
        (
            2,
            f"has {b * c + d} {things}, keeps {d} and splits the rest among {c} bags. How many are in a bag?",
            b,
        ),
    )[draw("kind", 0, 5)]
    return Problem(prompt=f"{holder} {story}", answer=str(answer), columns={"level": level})


def problems(split: str, seed: int) -> list[Problem]:
    """The splits share no problem: a digest of the text assigns it to one of them."""
    if split not in SIZES:
        raise Refused(f"builtin:arithmetic has the splits {' and '.join(SIZES)}, not '{split}'")
    found: dict[str, Problem] = {}
    numbers = itertools.count()
    while len(found) < SIZES[split]:
        problem = _problem(seed, next(numbers))
        if (Stream(problem.prompt).below(10) == 0) == (split == "test"):
            found[problem.prompt] = problem
    return list(found.values())
