"""Printing: results on stdout, and progress and errors on stderr."""

import json
import logging
import os
import sys
from typing import Any

from rshd.read.text import plain

_STDERR = 2


def say(text: str) -> None:
    print(plain(text))


def tell(text: str) -> None:
    """For progress and errors, which stay out of a command's output. Losing their reader stops no work."""
    try:
        print(plain(text), file=sys.stderr, flush=True)
    except OSError:
        silence(_STDERR)


def silence(descriptor: int) -> None:
    """Python would otherwise complain at every later write, and again at exit."""
    if (nowhere := os.open(os.devnull, os.O_WRONLY)) != descriptor:
        os.dup2(nowhere, descriptor)
    os.set_inheritable(descriptor, True)


def say_json(value: Any) -> None:
    """In ASCII, so that no control character reaches a terminal and no reader splits a line at U+2028."""
    print(json.dumps(value, allow_nan=False))


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def show_log() -> None:
    """Print what the rest of the package logs, unless the calling program has a handler of its own for that."""
    if sys.stderr is None:
        # It was closed before the start. The next file to be opened would get its number, and the workers' output.
        silence(_STDERR)
        sys.stderr = os.fdopen(_STDERR, "w")
    log = logging.getLogger("rshd")
    if not log.handlers:
        log.addHandler(_Stderr())
        log.setLevel(logging.INFO)
        log.propagate = False
