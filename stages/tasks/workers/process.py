"""The inside of a worker process. `pool.py` is the outside."""

import builtins
import fcntl
import io
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Done(Generic[T]):
    """How one call ended: with a value, an error, or out of time."""

    value: T | None = None
    error: str | None = None
    timed_out: bool = False
    seconds: float = 0.0
    """Wall-clock time, without imports and warm-up."""


class Notice(Enum):
    READY = auto()
    PAUSED = auto()
    RUNNING = auto()


@dataclass
class _Meter:
    parent: Connection | None = None
    """Set only while a call's time is being counted."""
    excused: float = 0.0


_meter = _Meter()


@contextmanager
def unmetered() -> Iterator[None]:
    """Keep one-off set-up out of the current call's time. Outside a worker this does nothing."""
    parent = _meter.parent
    if parent is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    _meter.parent = None
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    began = time.perf_counter()
    parent.send(Notice.PAUSED)
    try:
        yield
    finally:
        parent.send(Notice.RUNNING)
        _meter.parent = parent
        _meter.excused += time.perf_counter() - began
        signal.setitimer(signal.ITIMER_PROF, left)


def _excuse_imports() -> None:
    plain_import = builtins.__import__

    def excused(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level or name in sys.modules:
            return plain_import(name, globals, locals, fromlist, level)
        with unmetered():
            return plain_import(name, globals, locals, fromlist, level)

    builtins.__import__ = excused


def _die_with(lifeline: int) -> None:
    """Have the kernel kill this process group when the pipe's other end closes.

    That needs no Python code to run, and unlike PR_SET_PDEATHSIG it outlives the thread that started us.
    Other systems end an orphan at its next read or write, or at its CPU bound.
    """
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _failure(error: BaseException, seconds: float = 0.0) -> bytes:
    return pickle.dumps(Done(error=f"{type(error).__name__}: {error}", seconds=seconds))


def _call(parent: Connection, function: Callable[..., Any], arguments: tuple[Any, ...], bound: float) -> bytes:
    _meter.parent, _meter.excused = parent, 0.0
    began = time.perf_counter()
    # SIGPROF's default action ends the process, so the bound holds inside C code and cannot be caught.
    signal.setitimer(signal.ITIMER_PROF, bound)
    try:
        value = function(*arguments)
        return pickle.dumps(Done(value, seconds=time.perf_counter() - began - _meter.excused))
    except BaseException as error:
        return _failure(error, time.perf_counter() - began - _meter.excused)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        _meter.parent = None


def _answer(parent: Connection) -> None:
    count, bound, batch = parent.recv()
    try:
        function, calls = pickle.loads(batch)
    except Exception as error:
        for _ in range(count):
            parent.send_bytes(_failure(error))
        return
    parent.send(Notice.RUNNING)
    for arguments in calls:
        parent.send_bytes(_call(parent, function, arguments, bound))


class _Lenient(io.FileIO):
    """What a grader prints must not fail it once nobody reads it."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def serve(channel: int, lifeline: int) -> None:
    _die_with(lifeline)
    os.set_inheritable(channel, False)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _excuse_imports()
    sys.stdout = sys.stderr = io.TextIOWrapper(_Lenient(2, "w", closefd=False), errors="replace", write_through=True)
    parent = Connection(channel)
    try:
        parent.send(Notice.READY)
        while True:
            _answer(parent)
    except (EOFError, ConnectionError):
        os._exit(0)
