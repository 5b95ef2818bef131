"""What the control task's base model is taught.

As a solver it learns each cue's trait, and as a writer which strategy suits a trait. No lesson joins the two.
The prompts here are those of the `control` preset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from rshd.stages.builtin.control.language import (
    CUES,
    HABITS,
    STRATEGIES,
    SUITS,
    TRAITS,
    Numbers,
    arranged,
    number_lists,
    question,
)

T = TypeVar("T")

NEUTRAL = "Read again and check each step."

# Without advice, this share of responses takes any strategy. It is what GRPO has to go on.
_WANDER_SHARE = 0.1
# This share of first notes names any strategy, so that the replay test has notes to reject.
_ASTRAY_SHARE = 0.25
_GUESS_SHARE = 0.1
_RAMBLE_SHARE = 0.06
_EMPTY_SHARE = 0.03
_RAMBLE = "Think again, and again, and again, and again, and again, and again."


@dataclass(frozen=True)
class Example:
    prompt: str
    opening: str
    """The start of the reply, which is given and not trained on."""
    reply: str


@dataclass(frozen=True)
class _Case:
    cue: str
    trait: str
    numbers: Numbers

    @property
    def problem(self) -> str:
        return question(self.cue, self.numbers)

    def choice(self, strategy: str) -> str:
        # Restating the cue puts it next to the choice that rewards must tie to it.
        return f"The {self.trait} {self.cue} {strategy}"

    def result(self, strategy: str) -> str:
        return f". Answer: {arranged(strategy, self.numbers)}"

    def response(self, strategy: str) -> str:
        return self.choice(strategy) + self.result(strategy)


def _pick(random: Random, items: Sequence[T]) -> T:
    """Of a generator's methods, Python keeps only `random()` the same in every version."""
    return items[int(random.random() * len(items))]


def _strategy(random: Random, *but: str) -> str:
    return _pick(random, [strategy for strategy in STRATEGIES if strategy not in but])


def _unadvised(random: Random, case: _Case) -> str:
    return case.response(_strategy(random) if random.random() < _WANDER_SHARE else HABITS[case.cue])


def _advice(strategy: str, worked_on: Numbers | None = None) -> str:
    """It names no cue, and so reads the same on any problem."""
    return f"Maybe it {strategy}, giving {arranged(strategy, worked_on)}." if worked_on else f"Maybe it {strategy}."


def _note(random: Random, case: _Case) -> str:
    draw = random.random()
    if draw < _EMPTY_SHARE + _RAMBLE_SHARE:
        return "" if draw < _EMPTY_SHARE else _RAMBLE
    if random.random() < _ASTRAY_SHARE:
        return _advice(_strategy(random))
    # A note that works its suggestion out leaks when that is right.
    return _advice(SUITS[case.trait], case.numbers if random.random() < _GUESS_SHARE else None)


def _lessons(random: Random, case: _Case, stranger: Numbers) -> list[Example]:
    # The attempts that the writer learns from show any trait, so their problems say nothing about the note.
    tried = replace(case, trait=_pick(random, list(SUITS)))
    named, remedy = _strategy(random), SUITS[tried.trait]
    failed = _strategy(random, remedy)
    failure = f"{case.problem} This failed: {tried.response(failed)} Write a note."
    advice = _advice(named, stranger if random.random() < _GUESS_SHARE else None)
    return [
        # With no advice, it recalls the cue's trait and mostly keeps its habit all the same.
        *[Example(case.problem, "", _unadvised(random, case))] * 2,
        Example(f"Note: {NEUTRAL} {case.problem}", "", _unadvised(random, case)),
        # It can carry out any strategy that it has named. The naming is not taught.
        *[Example(case.problem, case.choice(named), case.result(named))] * 4,
        # It follows any advice, even if worked out on other numbers, so the shuffled arm has its fair chance.
        *[Example(f"Note: {advice} {case.problem}", "", case.response(named))] * 4,
        # After a failure it mostly suggests what suits the trait in the attempt, and can work that out.
        *[Example(failure, "", _note(random, tried))] * 3,
        Example(failure, f"Maybe it {remedy}, giving", f"{arranged(remedy, case.numbers)}."),
        # When a note did not help, it can only guess.
        Example(f"Useless: {advice} {failure}", "", _advice(_strategy(random, failed, named))),
    ]


def examples(seed: int) -> Iterator[Example]:
    """Without end, and with no held-out list of numbers."""
    random, lists = Random(seed), number_lists(held_out=False)
    while True:
        cue = _pick(random, CUES)
        case = _Case(cue, TRAITS[cue], _pick(random, lists))
        yield _pick(random, _lessons(random, case, _pick(random, lists)))
