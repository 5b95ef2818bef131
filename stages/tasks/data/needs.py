"""What a run needs of a data set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rshd.schemas.problem import Problem
from rshd.stages.tasks.data.names import key


@dataclass(frozen=True)
class Needs:
    answer: bool = True
    """Whether every row must have one reference, as the built-in graders need."""
    columns: frozenset[str] | None = None
    """The columns to keep, as `names.key` spells them. None keeps all."""
    turns: bool = False
    """Whether chat messages are kept as the column `prompt`, which tells a reward function's form of call."""
    faults: Callable[[Sequence[Problem]], Iterable[str | None]] = lambda _: ()
    """For each problem, why it cannot be graded."""
    training: bool = False
    """Only of a training set may rows be set aside unasked, and repeats be thinned."""
    wary: bool = True
    """Whether to refuse what only looks wrong, such as a passage in a column that nothing reads."""

    def keeps(self, column: str) -> bool:
        return self.columns is None or key(column) in self.columns
