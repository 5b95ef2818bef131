"""How a step's cost grows: with the steps before it, with its problems, and over two processes.

python benchmarks/scaling.py [steps] [problems] [processes]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from rshd.plan import planning, settings
from rshd.receipts.run import Run
from rshd.schemas.slots import Stage
from rshd.train import runner

# A learning rate too small to learn at keeps the work in a step the same from first to last.
STEADY = ["seeds=42", "data.eval=null", "optimizer.learning_rate=1e-9"]


def timed_steps(folder, *overrides):
    """Seconds of wall clock, receipts included, and resident megabytes, at the end of each step."""
    marks, process = [], psutil.Process()

    def mark(slot, metrics):
        if slot.stage in (Stage.PROBE, Stage.UPDATE):
            marks.append((time.perf_counter(), process.memory_info().rss / 1e6))

    run = planning.start(settings.load_config(None, "control", [*STEADY, *overrides]), folder)
    runner.advance(run, runner.RunOptions([mark]))
    return [(now - before, memory) for (before, _), (now, memory) in pairwise(marks)]


def steps(scratch):
    found = timed_steps(scratch / "long", "steps=150")
    for first in (10, 70, 130):
        seconds, memory = zip(*found[first : first + 20], strict=True)
        print(f"steps {first + 1}-{first + 20}: {statistics.median(seconds):.3f} s a step, {max(memory):.0f} MB")


def problems(scratch):
    for count in (14, 140):
        seconds, memory = zip(*timed_steps(scratch / str(count), "steps=6", f"problems_per_step={count}"), strict=True)
        print(f"{count} problems: {statistics.median(seconds[1:]):.3f} s a step, {max(memory):.0f} MB")


def processes(scratch):
    for size in (4, 8):
        print(f"{size} problems a step")
        one_and_two(scratch / f"smol-{size}", size)


def one_and_two(scratch, size):
    """The second `smol` step, by the seconds in its receipts. The first takes loading and compiling."""
    seconds = {}
    for count in (1, 2):
        launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={count}"]
        arguments = ["run", "--preset=smol", "--steps=2", "--set=data.eval=null"]
        arguments.append(f"--set=problems_per_step={size}")
        command = [sys.executable, *launcher, "-m", "rshd", *arguments, f"--out={scratch}/team-{count}"]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, capture_output=True)
        run = Run(scratch / f"team-{count}")
        slots = [slot for slot in run.slots() if slot.step == 2]
        by_slot = {slot.path.split("/")[-1]: round(run.receipt(slot).predicate.seconds, 1) for slot in slots}
        seconds[count] = sum(by_slot.values())
        print(f"{count} process(es): {seconds[count]:.1f} s {json.dumps(by_slot)}")
    print(f"speed-up {seconds[1] / seconds[2]:.2f}", flush=True)
    subprocess.run([sys.executable, "-m", "rshd", "diff", scratch / "team-1", scratch / "team-2"], check=False)
    print(f"weights moved by {run.seal.seeds['42']['parameter_delta_l2']:.3g} (L2)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, problems, processes)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
