"""A pool of worker processes in which a call that hangs or crashes costs only that call.

The standard pools fork or re-import `__main__`, and bound wall-clock time, which a loaded machine uses up.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any, Self, TypeVar

from rshd.stages.meter import Meter
from rshd.stages.tasks.workers.process import Done, Notice

__all__ = ["Done", "Workers"]

T = TypeVar("T")

MAX_WORKERS = 8
MAX_BATCH = 64
TICK_SECONDS = 0.2
# A call may sleep or wait for this many times its bound.
SLEEP_FACTOR = 3
# Wall-clock seconds for starting up and for each import or warm-up.
SETUP_SECONDS = 180.0

_BOOT = (
    "import sys; channel, lifeline, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from rshd.stages.tasks.workers.process import serve; serve(int(channel), int(lifeline))"
)


class _Worker:
    def __init__(self) -> None:
        self.channel, channel = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        with channel, lifeline:
            ends = (channel.fileno(), lifeline.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, *map(str, ends), *map(str, sys.path)],
                pass_fds=ends,
                stdin=subprocess.DEVNULL,
                # What the called code prints goes to standard error.
                stdout=2,
                # Out of reach of the terminal's Ctrl-C.
                start_new_session=True,
                # Sets iterate in one order everywhere, and idle maths threads burn none of the bound.
                env={
                    **os.environ,
                    "PYTHONHASHSEED": "0",
                    "OMP_NUM_THREADS": "1",
                    "OPENBLAS_NUM_THREADS": "1",
                },
            )
        self.calls: deque[int] = deque()
        self.ready = False
        self.paused = True
        self.asleep = 0.0
        self.since = self.looked = time.monotonic()

    def give(self, calls: list[int], batch: bytes, bound: float) -> None:
        self.calls.extend(calls)
        self.paused, self.asleep = True, 0.0
        # If it has just died, reading from it reports that.
        with suppress(ConnectionError):
            self.channel.send((len(calls), bound, batch))
        self.since = self.looked = time.monotonic()

    def collect(self, results: dict[int, Done[Any]]) -> bool:
        """Take what has arrived. False once the process is gone."""
        alive = self.process.poll() is None
        try:
            while self.channel.poll():
                message = self.channel.recv()
                self.since = self.looked = time.monotonic()
                if isinstance(message, Notice):
                    self.ready, self.paused = True, message is not Notice.RUNNING
                else:
                    results[self.calls.popleft()], self.asleep = message, 0.0
        except (EOFError, OSError):
            return False
        return alive

    def overdue(self, bound: float) -> bool:
        """The backstop for code that uses no CPU. Waiting for a free core does not count."""
        now = time.monotonic()
        if (self.ready and not self.calls) or now - self.looked < TICK_SECONDS:
            return False
        import psutil

        self.looked = now
        if self.paused:
            return now - self.since > SETUP_SECONDS
        # Counted in ticks, so that a suspended parent does not come back to a timeout.
        if psutil.Process(self.process.pid).status() != psutil.STATUS_RUNNING:
            self.asleep += TICK_SECONDS
        return self.asleep > SLEEP_FACTOR * bound + 1

    def stop(self) -> int:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.close()
        self._lifeline.close()
        return self.process.wait()


class Workers:
    """Starts one process when first needed, and more, up to `size`, while work is kept waiting."""

    def __init__(self, size: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self._size = size or min(cores, MAX_WORKERS)
        self._workers: list[_Worker] = []
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        """Begin starting the first process, without waiting for it."""
        with self._lock:
            if not self._workers:
                self._workers.append(_Worker())
        return self

    def close(self) -> None:
        with self._lock:
            while self._workers:
                self._workers.pop().stop()

    def map(self, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]], timeout: float) -> list[Done[T]]:
        """Call an importable function on each tuple, allowing each call `timeout` seconds of CPU time."""
        results: dict[int, Done[Any]] = {}
        waiting = deque(range(len(arguments)))
        with self._lock:
            began, meter = time.monotonic(), Meter("calls of the grader or screen", len(arguments))
            try:
                while len(results) < len(arguments):
                    self.start()
                    before = len(results)
                    self._review(results, waiting, timeout)
                    meter.advance(len(results) - before)
                    for worker in self._workers:
                        if waiting and worker.ready and not worker.calls:
                            share = min(MAX_BATCH, len(waiting) // (2 * self._size) or 1)
                            calls = [waiting.popleft() for _ in range(share)]
                            worker.give(calls, pickle.dumps((function, [arguments[i] for i in calls])), timeout)
                    if any(worker.paused for worker in self._workers):
                        began = time.monotonic()
                    elif waiting and len(self._workers) < self._size and time.monotonic() - began > 1:
                        self._workers.append(_Worker())
                    if self._workers and len(results) < len(arguments):
                        wait([worker.channel for worker in self._workers], TICK_SECONDS)
            except BaseException:
                # Replies still on their way must not be taken for those of a later call.
                self.close()
                raise
        return [results[index] for index in range(len(arguments))]

    def _review(self, results: dict[int, Done[Any]], waiting: deque[int], bound: float) -> None:
        for worker in list(self._workers):
            alive = worker.collect(results)
            if alive and not worker.overdue(bound):
                continue
            self._workers.remove(worker)
            status = worker.stop()
            if not worker.ready:
                raise RuntimeError(f"a worker process could not start (exit status {status})")
            if worker.calls:
                late = alive or status == -signal.SIGPROF
                error = None if late else f"the process died with exit status {status}"
                seconds = time.monotonic() - worker.since
                results[worker.calls.popleft()] = Done(error=error, timed_out=late, seconds=seconds)
                waiting.extendleft(reversed(worker.calls))
