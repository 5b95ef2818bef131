"""Responses in, grades out: each item's value, their weighted sum, and pass or fail where that is clear."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rshd.schemas.config import GradingConfig
from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN, Graders, deciding, labelled
from rshd.schemas.problem import Problem
from rshd.schemas.records import Grade, Mark
from rshd.stages.tasks.chat import final_text
from rshd.stages.tasks.graders import built_in
from rshd.stages.tasks.graders.sources import locate
from rshd.stages.tasks.graders.user_call import Reward
from rshd.stages.tasks.graders.user_function import Groups, Response, UserFunction
from rshd.stages.tasks.workers.pool import Done, Workers
from rshd.stages.tasks.workers.retry import Caller, kind_of

__all__ = ["Grader", "Response", "Setting", "resolve"]


@dataclass(frozen=True)
class Setting:
    """Where a grader runs, as opposed to what the plan says that it is."""

    copies: Mapping[str, str] = field(default_factory=dict)
    """For a user's function as the plan names it, the name of the copy at hand."""
    checking: bool = False
    """See `Caller`."""
    thinking: bool = False
    """The prompt may have opened a thought, so a response that closes none has no answer."""


_AS_PLANNED = Setting()


def resolve(graders: Graders, problems: Sequence[Problem]) -> Graders:
    """With a built-in grader in place of `auto`."""
    if not isinstance(graders, str):
        return tuple(item.model_copy(update={"name": resolve(item.name, problems)}) for item in graders)
    if graders == "auto":
        return built_in.suited_to(problems)
    if graders not in BUILT_IN:
        locate(graders)
    return graders


@dataclass(frozen=True)
class _BuiltIn:
    name: str
    caller: Caller
    timeout: float
    thinking: bool

    def check(self, problems: Sequence[Problem]) -> None:
        for row, problem in enumerate(problems, 1):
            if fault := built_in.fault(self.name, problem):
                raise Refused(f"row {row}: {fault}")

    def rewards(self, groups: Groups) -> list[Done[Reward]]:
        asked = ((p, final_text(p.prefill + one.text, self.thinking)) for p, responses in groups for one in responses)
        verdicts = [(problem.answer, built_in.quick_verdict(self.name, problem, text)) for problem, text in asked]
        hard = list(dict.fromkeys(pair for pair in verdicts if isinstance(pair[1], tuple)))
        ended = self.caller.map(built_in.full_verdict, hard, [self.timeout] * len(hard), ("1", ("1",)))
        late = dict(zip(hard, ended, strict=True))
        found = (Done(verdict) if isinstance(verdict, bool) else late[answer, verdict] for answer, verdict in verdicts)
        return [Done(float(bool(done.value)), done.error, done.timed_out) for done in found]


class Grader:
    def __init__(
        self, graders: Graders, config: GradingConfig, workers: Workers, setting: Setting = _AS_PLANNED
    ) -> None:
        self._items, self._decider = labelled(graders), deciding(graders, config.pass_by)
        self._threshold = config.threshold
        self._parts: dict[str, _BuiltIn | UserFunction] = {}
        for label, item in self._items.items():
            name = setting.copies.get(item.name, item.name)
            caller = Caller(f"grader {name}", workers, setting.checking)
            if name in BUILT_IN:
                self._parts[label] = _BuiltIn(name, caller, config.timeout, setting.thinking)
            else:
                self._parts[label] = UserFunction(name, caller, config.timeout)

    def check(self, problems: Sequence[Problem]) -> None:
        """Refuse now what would otherwise fail every response."""
        if self._decider in BUILT_IN and self._threshold is not None and not 0 < self._threshold <= 1:
            raise Refused(
                f"grading.threshold is {self._threshold}, but the {self._decider} grader gives 0 or 1, "
                "so every response would get the same mark; set it to 1"
            )
        for part in self._parts.values():
            part.check(problems)

    def grade(self, groups: Groups) -> list[list[Grade]]:
        rows = zip(*(part.rewards(groups) for part in self._parts.values()), strict=True)
        flat = (self._combined(dict(zip(self._parts, row, strict=True))) for row in rows)
        return [list(islice(flat, len(responses))) for _, responses in groups]

    def _combined(self, results: Mapping[str, Done[Reward]]) -> Grade:
        values: dict[str, float | None] = {}
        for label, done in results.items():
            if done.timed_out:
                return Grade(mark=Mark.TIMEOUT, detail="the grader ran out of time")
            if done.error or isinstance(done.value, str):
                return Grade(mark=Mark.ERROR, detail=kind_of(done.error) if done.error else str(done.value))
            values[label] = done.value
        given = [self._items[label].weight * value for label, value in values.items() if value is not None]
        return Grade(mark=self._mark(values), value=math.fsum(given) + 0.0 if given else None, items=values)

    def _mark(self, values: Mapping[str, float | None]) -> Mark:
        if self._decider is None:
            return Mark.UNDECIDED
        if (value := values[self._decider]) is None:
            return Mark.SKIPPED
        if self._threshold is None and value not in (-1, 0, 1):
            return Mark.UNDECIDED
        return Mark.PASS if value >= (1 if self._threshold is None else self._threshold) else Mark.FAIL
