"""A first `smol` run beside that of an earlier release, and what a full audit costs beside the run.

    python benchmarks/speed/versus_release.py FOLDER_THAT_HOLDS_THE_OLD_PACKAGE

Both get today's prompts and token caps. Our first run starts with an empty compiler cache, and the rest reuse it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rshd.plan import settings
from rshd.receipts.run import Run
from rshd.schemas.slots import Stage

SAMPLED = Stage.ROLLOUT, Stage.NOTE, Stage.REPLAY


def same_work(scratch: Path) -> list[str]:
    config, chosen = settings.load_config(None, "smol", []), []
    for name in ("note", "revision", "replay"):
        (path := scratch / f"{name}.txt").write_text(getattr(config.prompts, name))
        chosen.append(f"--set=prompts.{name}={path}")
    return chosen + [
        f"--set=sampling.{name}={getattr(config.sampling, name)}" for name in ("max_tokens", "note_tokens")
    ]


def timed(arguments: list[str], environment: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "rshd", *arguments], env=os.environ | environment, check=True, stdout=2)
    return time.perf_counter() - started


def last_step(run: Run) -> str:
    """By the seconds in its receipts, without the evaluation."""
    slots = [slot for slot in run.slots() if slot.step == run.config.steps and slot.stage is not Stage.EVALUATE]
    seconds = sum(run.receipt(slot).predicate.seconds for slot in slots)
    samples = [one.sample for slot in slots if slot.stage in SAMPLED for one in run.records(slot) if one.sample]
    read, sampled = sum(map(len, {one.prompt_ids for one in samples})), sum(len(one.ids) for one in samples)
    return f"last step {seconds:.1f} s, with {read} tokens of distinct prompts and {sampled} sampled"


def main(old: str, scratch: Path) -> None:
    (scratch / "cache").mkdir()
    # The compiler keeps its precompiled headers in the temporary folder, whatever its cache's setting.
    ours = {"TMPDIR": str(scratch / "cache"), "TORCHINDUCTOR_CACHE_DIR": str(scratch / "cache" / "inductor")}
    for name, environment in {"old": {"PYTHONPATH": old}, "first": ours, "second": ours}.items():
        whole = timed(["run", "--preset=smol", *same_work(scratch), f"--out={scratch / name}"], environment)
        print(f"{name} run: {whole:.1f} s; {last_step(Run(scratch / name))}", flush=True)
    audit = timed(["audit", str(scratch / "second"), "--level=updates"], ours)
    print(f"audit at updates: {audit:.1f} s, or {audit / whole:.0%} of the second run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
