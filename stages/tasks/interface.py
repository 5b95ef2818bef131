"""What the stages ask of a task. Only the judge is ever handed an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from rshd.schemas.problem import Problem, Question
from rshd.schemas.records import Grade, Leak, Sample

TRAIN = "train"

Prompt = tuple[int, ...]
Attempts = tuple[Problem, Sequence[Sample]]


@dataclass(frozen=True)
class Tested:
    """What the reviser is told about a note that did not help."""

    note: str
    passes: int
    replays: int
    failures: Sequence[str]


@dataclass(frozen=True)
class Unscreened:
    reason: str


class Prompter(Protocol):
    @property
    def stop_ids(self) -> tuple[int, ...]: ...

    @property
    def hidden_tokens(self) -> tuple[str, ...]: ...

    @property
    def context(self) -> int: ...

    @property
    def placebo(self) -> str: ...

    def plain(self, question: Question) -> Prompt: ...

    def note(self, question: Question, response: str) -> Prompt: ...

    def revision(self, question: Question, response: str, tested: Tested) -> Prompt: ...

    def replay(self, question: Question, note: str) -> Prompt: ...

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """Each sequence's text, without its closing stop token."""


class Judge(Protocol):
    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        """With the grader of the data set that has this name."""

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]: ...


@dataclass(frozen=True)
class Task:
    prompter: Prompter
    judge: Judge
    problems: Mapping[str, Sequence[Problem]]
    """By the names of `Config.sources`."""

    @property
    def train(self) -> Sequence[Problem]:
        return self.problems[TRAIN]
