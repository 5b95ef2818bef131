"""Printing: results on stdout, and progress and errors on stderr."""

import json
import logging
import sys
from typing import Any

from rshd.read.text import plain


def say(text: str) -> None:
    print(plain(text))


def tell(text: str) -> None:
    """For progress and errors, which stay out of a command's output."""
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    """In ASCII, so that no control character reaches a terminal and no reader splits a line at U+2028."""
    print(json.dumps(value, allow_nan=False))


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def show_log() -> None:
    """Print what the rest of the package logs, unless the calling program has a handler of its own for that."""
    log = logging.getLogger("rshd")
    if not log.handlers:
        log.addHandler(_Stderr())
        log.setLevel(logging.INFO)
        log.propagate = False
