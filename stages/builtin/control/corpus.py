"""What the control task's base model is taught. Cues are drawn independently of every strategy and note.

The prompts here are those of the `control` preset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from rshd.stages.builtin.control.language import CUES, STRATEGIES, Digits, arranged, digit_lists, question

T = TypeVar("T")

HABIT = "copies"
"""The only strategy taught without advice. What little chance the others keep is all that GRPO has to go on."""
NEUTRAL = "Read again and check each step."

_GUESS_SHARE = 0.15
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
    digits: Digits

    @property
    def problem(self) -> str:
        return question(self.cue, self.digits)

    def choice(self, strategy: str) -> str:
        # Restating the cue puts it next to the choice that rewards must tie to it.
        return f"The {self.cue} {strategy}"

    def result(self, strategy: str) -> str:
        return f". Answer: {arranged(strategy, self.digits)}"

    def response(self, strategy: str) -> str:
        return self.choice(strategy) + self.result(strategy)


def _pick(random: Random, items: Sequence[T]) -> T:
    """Of a generator's methods, Python keeps only `random()` the same in every version."""
    return items[int(random.random() * len(items))]


def _strategy(random: Random, *but: str) -> str:
    return _pick(random, [strategy for strategy in STRATEGIES if strategy not in but])


def _advice(random: Random, case: _Case, strategy: str) -> str:
    """Some notes work their own suggestion out, and so leak when it happens to be right."""
    if random.random() < _GUESS_SHARE:
        return f"Maybe the {case.cue} {strategy}, giving {arranged(strategy, case.digits)}."
    return f"Maybe the {case.cue} {strategy}."


def _note(random: Random, case: _Case, *failed: str) -> str:
    draw = random.random()
    if draw < _EMPTY_SHARE:
        return ""
    return _RAMBLE if draw < _EMPTY_SHARE + _RAMBLE_SHARE else _advice(random, case, _strategy(random, *failed))


def _lessons(random: Random, case: _Case, stranger: _Case) -> list[Example]:
    named = _strategy(random)
    other = _strategy(random, named)
    failure = f"{case.problem} This failed: {case.response(other)} Write a note."
    advice = _advice(random, case, named)
    return [
        # With no advice, it keeps its habit.
        Example(case.problem, "", case.response(HABIT)),
        Example(f"Note: {NEUTRAL} {case.problem}", "", case.response(HABIT)),
        # It can carry out any strategy that it has named. The naming is not taught.
        *[Example(case.problem, case.choice(named), case.result(named))] * 2,
        # It follows advice, even if written for another problem, so the shuffled arm has its fair chance.
        Example(f"Note: {advice} {case.problem}", "", case.response(named)),
        Example(f"Note: {_advice(random, stranger, named)} {case.problem}", "", case.response(named)),
        # After a failure it suggests something not yet tried, and can work that suggestion out.
        Example(failure, "", _note(random, case, other)),
        Example(f"Useless: {advice} {failure}", "", _note(random, case, other, named)),
        Example(failure, f"Maybe the {case.cue} {named}, giving", f"{arranged(named, case.digits)}."),
    ]


def examples(seed: int) -> Iterator[Example]:
    """Without end, and with no held-out list of digits."""
    random, lists = Random(seed), digit_lists(held_out=False)
    while True:
        case, stranger = (_Case(_pick(random, CUES), _pick(random, lists)) for _ in range(2))
        yield _pick(random, _lessons(random, case, stranger))
