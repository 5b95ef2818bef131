"""Time of each command as a user starts it, and of each Python function that reads a run.

python benchmarks/commands.py [RUN]...    a fresh diagnostic run, and any sealed runs that are named
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from itertools import islice
from pathlib import Path

from rshd import api

RSHD = [sys.executable, "-m", "rshd"]
# Work is repeated until it has run this often, or for this many seconds.
REPEATS, PATIENCE = 3, 3
ROWS = 2000


def timed(work):
    """The medians of the clock, and of the CPU's time, which a busy machine changes far less."""
    clock, cpu = [], []
    while len(clock) < REPEATS and sum(clock) < PATIENCE:
        started, used = time.perf_counter(), sum(os.times()[:4])
        if refusal := work():
            return refusal
        clock.append(time.perf_counter() - started)
        cpu.append(sum(os.times()[:4]) - used)
    return f"{statistics.median(clock):7.2f} s {statistics.median(cpu):7.2f} s of CPU"


def command(name, *arguments):
    """`{new}` in an argument stands for a path that does not exist yet."""

    def work():
        with tempfile.TemporaryDirectory() as scratch:
            parts = [str(part).replace("{new}", f"{scratch}/new") for part in (*RSHD, *arguments)]
            done = subprocess.run(parts, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
        # A gate that fails has still done its work; a refusal has not.
        return done.returncode > 1 and f"exit {done.returncode}: {done.stderr.strip()[-100:]}"

    print(f"  {name:16} {timed(work)}", flush=True)


def function(name, call):
    print(f"  api.{name:12} {timed(lambda: deque(call(), maxlen=0))}", flush=True)


def on_rows(run, scratch):
    """The run's own first responses and notes."""
    problems, stored = run.problems("train"), api.records(run, "rollout")
    if run.config.task != "text":
        return
    rows = [
        {"problem": problems[row["problem"]].prompt, "answer": problems[row["problem"]].answer}
        | {"response": row["text"], "note": row["text"][:300]}
        for row in islice(stored, ROWS)
    ]
    (path := scratch / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command(f"data, {len(rows)} rows", "data", path, "--prompt-column=problem", "--answer-column=answer")
    command("grade", "grade", path)
    command("screen", "screen", path)


def on_run(path, scratch):
    print(f"\n{path.name}: {sum(one.stat().st_size for one in path.rglob('*')) / 1e6:.0f} MB")
    run = api.open_run(path)
    for name in ("show", "notes", "gate", "resume", "compare"):
        command(name, name, path)
    command("diff", "diff", path, path)
    command("sign", "sign", path, "--key", scratch / "key.pem", "--out", "{new}")
    command("report", "report", path, "--out", "{new}.html")
    command("export", "export", path, "--out", "{new}", "--seed", run.config.seeds[0])
    command("audit files", "audit", path, "--level", "files")
    command("audit rules", "audit", path)
    on_rows(run, scratch)
    function("open_run", lambda: [api.open_run(path).seal])
    function("notes", lambda: api.notes(run))
    function("records", lambda: api.records(run, "rollout"))
    function("gate", lambda: [api.gate(run)])
    function("audit files", lambda: [api.audit(run, "files")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        diagnostic = Path(folder, "diagnostic")
        subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", f"{folder}/key.pem"], check=True)
        subprocess.run([*RSHD, "run", "--out", diagnostic], check=True, capture_output=True)
        command("--help", "--help")
        command("init", "init", "{new}")
        command("run diagnostic", "run", "--out", "{new}")
        command("pilot control", "pilot", "--preset", "control", "--out", "{new}")
        command("audit updates", "audit", diagnostic, "--level", "updates")
        for one in (diagnostic, *map(Path, sys.argv[1:])):
            on_run(one, Path(folder))
