"""Kill both drivers with SIGKILL at random moments, finish the runs, and compare them with an unbroken one.

    python benchmarks/kills.py [--kills 50] [--seed 0] [--driver run|dvc] [--flaky]

With `--flaky` the task is the control task, under a grader that fails one call in fifty at random, though never in the
unbroken run; each finished run must also pass its audit.

A run is killed again and again until it gets through, so several kills hit one run. Prints one JSON line for
each driver, and exits 1 if any run came out different, any finished file changed, or a driver got stuck.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rshd.audit.files.integrity import refuse_damaged
from rshd.plan import settings
from rshd.receipts import digests
from rshd.receipts.run import Run

RECOVERY = ("dvc.lock", ".dvc/tmp/rwlock")
FLAKY = """
import os, random

def score(completions, answer, **kwargs):
    if not os.path.exists("steady") and random.SystemRandom().random() < 1 / 50:
        raise random.choice([ConnectionError, RuntimeError])("try again")
    return [float(text.strip().endswith(right)) for text, right in zip(completions, answer)]
"""


@dataclass
class Tally:
    driver: str
    kills: int = 0
    kills_amid_run: int = 0
    """The run had its plan and no seal yet. The others fell before the plan, or on DVC's last stages."""
    runs: int = 0
    runs_equal: int = 0
    files_changed: int = 0
    recoveries: int = 0
    """Times that DVC had broken its own files, and they were deleted."""
    plans_abandoned: int = 0
    slots_abandoned: int = 0
    stuck: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.runs_equal == self.runs and not self.files_changed and not self.stuck


def attempt(command: list[str], project: Path, seconds: float | None) -> tuple[int | None, str]:
    """The exit code, or None if the whole process group was killed after that many seconds."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    site = str(project.parent / "site-cache")
    env = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1", "DVC_SITE_CACHE_DIR": site}
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, cwd=project, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
        log.seek(0)
        return (None if child.wait() == -signal.SIGKILL else child.returncode), log.read()[-1000:]


def runs_of(project: Path) -> list[Run]:
    return [Run(path) for path in sorted(project.glob("runs/[!.]*"))]


def evidence(project: Path) -> dict[Path, str]:
    return {
        path: digests.of_file(path)
        for run in runs_of(project)
        for path in run.path.glob("[!.]*/**/*")
        if path.is_file()
    }


def next_command(driver: str, project: Path) -> list[str] | None:
    """What a user would type."""
    if driver == "dvc":
        return ["dvc", "repro"]
    if not (runs := runs_of(project)):
        return ["rshd", "run", "params.yaml"]
    return None if runs[0].sealed else ["rshd", "resume", str(runs[0].path)]


def see_through(project: Path, tally: Tally, kills: int, longest: float, rng: random.Random) -> None:
    seen: set[tuple[Path, str]] = set()
    recovered = False
    while command := next_command(tally.driver, project):
        code, log = attempt(command, project, rng.uniform(0, longest) if tally.kills < kills else None)
        seen |= evidence(project).items()
        if code == 0:
            break
        if code is None:
            tally.kills, recovered = tally.kills + 1, False
            tally.kills_amid_run += any(not run.sealed for run in runs_of(project)[-1:])
        elif tally.driver == "dvc" and not recovered:
            print(f"recovering from: {log.strip()[-200:]!r}", file=sys.stderr)
            tally.recoveries, recovered = tally.recoveries + 1, True
            for name in RECOVERY:
                (project / name).unlink(missing_ok=True)
        else:
            tally.stuck.append(log)
            break
    tally.files_changed += len(seen - evidence(project).items())


def unbroken(driver: str, template: Path) -> tuple[str, float]:
    project = Path(shutil.copytree(template, template.with_name(f"{driver}-unbroken")))
    (project / "steady").touch()
    started = time.monotonic()
    code, log = attempt(next_command(driver, project) or [], project, None)
    if code != 0:
        sys.exit(f"the unbroken run failed:\n{log}")
    return runs_of(project)[0].seal.content_sha256, time.monotonic() - started


def campaign(driver: str, template: Path, kills: int, seed: int) -> tuple[Tally, str]:
    content, seconds = unbroken(driver, template)
    tally, rng = Tally(driver), random.Random(seed)
    # Each start of `rshd run` spends a third of a whole run on imports, so its kills must reach further.
    longest = seconds * (0.8 if driver == "run" else 0.35)
    while tally.kills < kills and not tally.stuck:
        project = Path(shutil.copytree(template, template.with_name(f"{driver}-{tally.runs}")))
        see_through(project, tally, kills, longest, rng)
        runs = runs_of(project)
        for run in runs:
            refuse_damaged(run.path)
            if run.sealed and run.config.user_functions:
                code, log = attempt(
                    ["rshd", "audit", str(run.path), "--level=updates", "--grader=flaky.py"], project, None
                )
                tally.stuck += [log] * bool(code)
        tally.runs += 1
        tally.runs_equal += {run.seal.content_sha256 for run in runs if run.sealed} == {content}
        tally.plans_abandoned += len(runs) - 1
        tally.slots_abandoned += sum(len(run.slots()) for run in runs[:-1])
        shutil.rmtree(project)
    return tally, content


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--driver", choices=["run", "dvc"])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--unroll", type=int, default=2)
    parser.add_argument("--flaky", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        template = Path(scratch, "template")
        init = ["init", str(template), "--unroll", str(options.unroll), "--audit-level", "files"]
        subprocess.run([sys.executable, "-m", "rshd", *init], check=True, stdout=subprocess.DEVNULL)
        # With AdamW and sparse checkpoints, a resumed run must restore the optimiser and redo steps.
        (template / "params.yaml").write_text(
            f"task: diagnostic\nseeds: [42, 43]\nsteps: {options.steps}\ncheckpoint_every: 3\n"
            "sampling: {max_tokens: 3, note_tokens: 2}\noptimizer: {name: adamw, learning_rate: 0.01}\n"
        )
        if options.flaky:
            (template / "flaky.py").write_text(FLAKY)
            control = settings.preset_path("control").read_text().replace("steps: 30", f"steps: {options.steps}")
            (template / "params.yaml").write_text(control.replace("grader: exact", "grader: flaky.py:score"))
        passed, contents = True, set()
        for driver in [options.driver] if options.driver else ["run", "dvc"]:
            tally, content = campaign(driver, template, options.kills, options.seed)
            print(json.dumps(asdict(tally) | {"content_sha256": content}), flush=True)
            passed, contents = passed and tally.passed, contents | {content}
    sys.exit(0 if passed and len(contents) == 1 else 1)


if __name__ == "__main__":
    main()
