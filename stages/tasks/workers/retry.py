"""Calls that are tried again, so that only a failure which belongs to its input reaches a record."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rshd.schemas.errors import Refused
from rshd.stages.tasks.workers.pool import Done, Workers

T = TypeVar("T")
Call = tuple[Any, ...]

_log = logging.getLogger(__name__)

# How often a failure must come again. A timeout costs its whole bound each time.
_ERROR_REPEATS, _TIMEOUT_REPEATS = 4, 2
# Seconds between looks at a function that fails on everything, before the run stops.
WAITS = (0, 0, 0.5, 1, 2, 4, 8)


class Outage(Refused):
    """The function fails whatever it is given, so its failures say nothing about the responses."""


def _failed(done: Done[Any]) -> bool:
    return done.timed_out or done.error is not None


def kind_of(error: str) -> str:
    """An exception's type without its text, which may hold a key, a path or a time."""
    return error.partition(":")[0]


@dataclass
class Caller:
    """Calls one function of a grader or screen."""

    name: str
    workers: Workers
    checking: bool = False
    """Nothing will be recorded, as in an audit. So a timeout is taken as it comes, and no failure needs a witness."""
    _witness: tuple[Call, float] | None = field(default=None, init=False)

    def map(
        self, function: Callable[..., T], calls: Sequence[Call], bounds: Sequence[float], simplest: Call
    ) -> list[Done[T]]:
        """A failure stands once it has come again, each time just after a witness has worked.

        The witness is a call that worked before, or else `simplest`.
        """
        ended: list[Done[T]] = [Done()] * len(calls)
        due, waits, repeats = list(range(len(calls))), iter(WAITS), 0
        while due:
            for bound in {bounds[number] for number in due}:
                alike = [number for number in due if bounds[number] == bound]
                for number, done in zip(
                    alike, self.workers.map(function, [calls[n] for n in alike], bound), strict=True
                ):
                    ended[number] = done
                    if not _failed(done):
                        self._witness = calls[number], bound
            failing = [number for number in due if _failed(ended[number])]
            # A lost connection is never the response's fault, however often it comes.
            lost = [] if self.checking else [n for n in failing if (ended[n].error or "").startswith("Connection")]
            due = [number for number in failing if number in lost or repeats < self._repeats(ended[number])]
            if lost:
                self._wait(next(waits, None), ended[lost[0]])
            while due and not self.checking and not self._works(function, simplest, min(bounds)):
                self._wait(next(waits, None), ended[due[0]])
                repeats = -1
            repeats += 1
        for error in dict.fromkeys(done.error for done in ended if done.error):
            _log.warning(f"{self.name} failed again and again with: {error:.300}")
        return ended

    def _repeats(self, done: Done[Any]) -> int:
        return _ERROR_REPEATS if not done.timed_out else 0 if self.checking else _TIMEOUT_REPEATS

    def _works(self, function: Callable[..., Any], simplest: Call, bound: float) -> bool:
        call, bound = self._witness or (simplest, bound)
        return not _failed(self.workers.map(function, [call], bound)[0])

    def _wait(self, seconds: float | None, done: Done[Any]) -> None:
        if seconds is None:
            cause = f"fails with: {done.error:.300}" if done.error else "runs out of time (grading.timeout)"
            raise Outage(f"{self.name} keeps failing, whatever it is given: it {cause}")
        time.sleep(seconds)
