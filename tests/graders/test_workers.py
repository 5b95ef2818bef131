import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from worker_jobs import act, import_from

from rshd.stages.tasks.workers.pool import Workers


def test_results_come_in_order():
    with Workers(2) as workers:
        assert [done.value for done in workers.map(act, [(n,) for n in range(3000)], 5)] == list(range(3000))
        assert workers.map(act, [], 5) == []


def test_a_hang_or_a_crash_costs_only_that_call():
    calls = [1, "spin", 2, "exit", 3, "raise", 4, "sleep", *range(5, 30)]
    with Workers(2) as workers:
        ended = dict(zip(calls, workers.map(act, [(call,) for call in calls], 0.1), strict=True))
    assert [done.value for call, done in ended.items() if isinstance(call, int)] == list(range(1, 30))
    assert [call for call, done in ended.items() if done.timed_out] == ["spin", "sleep"]
    assert {call: done.error for call, done in ended.items() if done.error} == {
        "exit": "the process died with exit status 7",
        "raise": "SystemExit: no",
    }


def test_imports_do_not_count(pool, tmp_path):
    (tmp_path / "slow_import.py").write_text(
        "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass\nVALUE = 3\n"
    )
    assert pool.map(import_from, [(str(tmp_path), "slow_import")], 0.1)[0].value == 3


def test_a_worker_outlives_the_thread_that_started_it_but_not_the_pool():
    with Workers(1) as workers:
        with ThreadPoolExecutor(1) as thread:
            pid = thread.submit(workers.map, act, [("pid",)], 5).result()[0].value
        assert workers.map(act, [("pid",)], 5)[0].value == pid
    assert not psutil.pid_exists(pid)


def test_a_worker_killed_while_idle_is_replaced():
    with Workers(1) as workers:
        pid = workers.map(act, [("pid",)], 5)[0].value
        os.kill(pid, signal.SIGKILL)
        assert eventually(lambda: gone(pid))
        assert workers.map(act, [(1,)], 5)[0].value == 1


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere an orphan ends at its CPU bound")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_worker_stuck_in_c_dies_quietly_with_its_parent(tmp_path, stop):
    note = tmp_path / "pid"
    script = tmp_path / "parent.py"
    script.write_text(
        f"import signal, sys\nsys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from worker_jobs import announce_and_spin\nfrom rshd.stages.tasks.workers.pool import Workers\n"
        "print('main ran', flush=True)\n"
        f"try:\n    Workers().map(announce_and_spin, [({str(note)!r},)], 60)\nexcept KeyboardInterrupt:\n    pass\n"
    )
    parent = subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    assert eventually(lambda: note.exists() and note.read_text())
    os.killpg(parent.pid, stop)
    assert parent.communicate(timeout=30)[0] == b"main ran\n"
    assert eventually(lambda: gone(int(note.read_text())))
