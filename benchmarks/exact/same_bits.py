"""Train one plan in many ways, compare the contents, and audit in each way.

    python benchmarks/exact/same_bits.py diagnostic control smol recipe --python OTHER_ENVIRONMENT/bin/python

`--python` names an environment with rshd and another version of torch. Runs with one content differ only in their
receipts, so each way audits the run that the way before it made; `--all-pairs` has each audit every run.
`recipe` makes the control task's base model again, and compares it with the one that ships.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "tests/exact")]

from ways import AVX2, NO_VECTORS, Way  # noqa: E402

from rshd.plan import base_model  # noqa: E402
from rshd.read.text import table  # noqa: E402

GRADER = f"{ROOT / 'benchmarks/speed/rewards.py'}:mixed"
# The preset, its settings, and the graders that its auditor brings.
PLANS = {
    "diagnostic": ("diagnostic", (), ()),
    "control": ("control", ("steps=3", "data.eval.limit=16"), ()),
    "smol": (
        "smol",
        (
            f"grader={GRADER}", "data.eval=null", "problems_per_step=2",
            "sampling.max_tokens=12", "method.arm=grpo", "checkpoint_every=2",
        ),
        (GRADER,),
    ),
}  # fmt: skip


def ways(python: str | None) -> dict[str, Way]:
    found = {
        "1 thread": Way(),
        "2 threads, budget 48": Way(threads=2, budget=48),
        "2 processes, budget 8,192": Way(processes=2, budget=8192),
        "3 processes": Way(processes=3),
        "AVX2": Way(threads=2, instructions=AVX2),
        "no vector instructions": Way(threads=2, instructions=NO_VECTORS),
        "compiled": Way(threads=2, compiled=True),
    }
    return found | ({"the other torch": Way(threads=2, python=python)} if python else {})


def campaign(name: str, options: argparse.Namespace, scratch: Path) -> bool:
    preset, settings, graders = PLANS[name]
    chosen, shown, seconds = ways(options.python), {}, {}
    for label, way in chosen.items():
        started = time.monotonic()
        shown[label] = way.train(scratch / label, preset, settings)
        seconds[label] = time.monotonic() - started
    killed = "killed on AVX2, resumed with 2 threads and budget 64"
    chosen["AVX2"].train_until_killed(scratch / killed, preset, settings, "seed-42/step-0001/update")
    chosen[killed] = Way(threads=2, budget=64)
    shown[killed] = chosen[killed].resume(scratch / killed)
    labels, rows = list(chosen), []
    for number, (label, way) in enumerate(chosen.items()):
        audited = labels if options.all_pairs else [labels[number - 1]]
        way.audit([scratch / other for other in audited], graders)
        moved = shown[label]["summary"]["updates"]["min"] - shown[label]["summary"]["updates_unmoved"]["max"]
        took = f"{seconds[label]:.0f}" if label in seconds else "-"
        rows.append([label, shown[label]["content_sha256"][:16], f"{moved:.0f}", took, str(len(audited))])
    print(table([name, "content", "steps that moved", "seconds", "audits passed"], rows), end="\n\n", flush=True)
    return len({one["content_sha256"] for one in shown.values()}) == 1


def recipe(scratch: Path) -> bool:
    from rshd.stages.builtin.control import pretraining

    pretraining.build(scratch)
    made, shipped = (one / "model.safetensors" for one in (scratch, base_model.locate(base_model.CONTROL, None)))
    same = made.read_bytes() == shipped.read_bytes()
    print(f"The recipe gives {'the shipped' if same else 'OTHER'} weights.")
    return same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plans", nargs="+", choices=[*PLANS, "recipe"])
    parser.add_argument("--python")
    parser.add_argument("--all-pairs", action="store_true")
    options, same = parser.parse_args(), True
    for name in options.plans:
        with tempfile.TemporaryDirectory() as folder:
            same &= recipe(Path(folder)) if name == "recipe" else campaign(name, options, Path(folder))
    sys.exit(not same)


if __name__ == "__main__":
    main()
