"""Progress within a stage, which on a CPU can take many minutes."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

_log = logging.getLogger(__name__)

QUIET_SECONDS = 15.0
_place: ContextVar[str | None] = ContextVar("place", default=None)


@contextmanager
def metering(place: str) -> Iterator[None]:
    """Meters within this block log their progress, under this name."""
    token = _place.set(place)
    try:
        yield
    finally:
        _place.reset(token)


class Meter:
    def __init__(self, what: str, total: int) -> None:
        self._what, self._total, self._done = what, total, 0
        self._started = self._said = time.monotonic()

    def advance(self, done: int, spared: int = 0) -> None:
        """`spared` is work that has turned out not to be needed, such as the rest of a response that has ended."""
        self._done, self._total, now = self._done + done, self._total - spared, time.monotonic()
        if now - self._said >= QUIET_SECONDS and self._done and (place := _place.get()):
            self._said, rate = now, self._done / (now - self._started)
            left = timedelta(seconds=round((self._total - self._done) / rate))
            _log.info(
                f"{place}: {self._done:,} of up to {self._total:,} {self._what}, {rate:.1f} a second, up to {left} left"
            )
