"""Train a tiny random model of each family in many ways, with LoRA and in full. Then audit and export each run.

    python benchmarks/exact/families.py [FAMILY ...] [--ways WAY ...]

All runs of one way share a process. Compiling takes minutes for each family, so that way runs only if it is named.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / part) for part in ("tests", "tests/exact", "tests/policy")]

from harness import free_port, torchrun  # noqa: E402
from ways import AVX2, NO_VECTORS, Way  # noqa: E402

from rshd.plan import planning, settings  # noqa: E402
from rshd.read.text import table  # noqa: E402
from rshd.receipts.run import Run  # noqa: E402
from rshd.train import runner  # noqa: E402
from rshd.train.distributed.launch import lead  # noqa: E402

# About three packs a step, prompts of more than one tile, and merged adapters in the second step.
SETTINGS = (
    f"grader={ROOT / 'benchmarks/speed/rewards.py'}:mixed", "data.eval=null", "steps=2", "problems_per_step=12",
    "method.arm=grpo", "method.group_size=8", "sampling.max_tokens=10", "sampling.note_tokens=10", "model.lora_rank=4",
    "optimizer.learning_rate=1e-2",
)  # fmt: skip
WAYS = {
    "plain": Way(),
    "threads": Way(threads=2, budget=48, instructions=AVX2),
    "processes": Way(processes=2, budget=8192),
    "scalar": Way(processes=3, instructions=NO_VECTORS),
    "compiled": Way(compiled=True),
}


def train_all(scratch: Path, way: str) -> None:
    def work(team) -> None:
        for name, tuning in json.loads((scratch / "cases.json").read_text()):
            own = f"model.name={scratch / name}", f"model.tuning={tuning}", f"data.train={scratch / 'train.jsonl'}"
            run = planning.start(settings.load_config(None, "smol", SETTINGS + own), scratch / f"{name}-{tuning}-{way}")
            runner.complete(run, runner.RunOptions(token_budget=WAYS[way].budget, team=team))

    lead(work)


def train_in(way: str, scratch: Path) -> None:
    how, arguments = WAYS[way], (__file__, "--train-in", scratch, "--ways", way)
    if how.processes > 1:
        process = torchrun(free_port(), f"--nproc-per-node={how.processes}", *arguments, **how.environment)
    else:
        environment = os.environ | how.environment
        process = subprocess.Popen([sys.executable, *arguments], env=environment, stderr=subprocess.PIPE, text=True)
    errors = process.communicate()[1]
    if process.returncode or "without torch.compile" in errors or "known-answer" in errors:
        sys.exit(errors)


def campaign(names: list[str], ways: list[str], scratch: Path) -> bool:
    from round_trip import assert_audits_and_exports
    from tiny_models import SHAPES, build_model, build_phi4_mini

    names = names or [*SHAPES, "phi4-mini"]
    for name in names:
        build_phi4_mini(scratch / name, 200) if name == "phi4-mini" else build_model(scratch / name, name)
    problems = ({"problem": f"{'Think first. ' * (6 + n % 12)}What is {n} + 3?", "answer": "3"} for n in range(24))
    (scratch / "train.jsonl").write_text("".join(json.dumps(one) + "\n" for one in problems))
    cases, rows = list(product(names, ("lora", "full"))), []
    (scratch / "cases.json").write_text(json.dumps(cases))
    for way in ways:
        train_in(way, scratch)
    for name, tuning in cases:
        runs = [Run(scratch / f"{name}-{tuning}-{way}") for way in ways]
        assert_audits_and_exports(runs[-1], scratch / name, scratch / f"{name}-{tuning}-export")
        rows.append([name, tuning, *(run.seal.content_sha256[:8] for run in runs)])
    print(table(["family", "tuning", *ways], rows))
    print("The last run of each row passes `updates`, and transformers gives its log-probs from its export.")
    return all(len(set(row[2:])) == 1 for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", help="names in tests/tiny_models.py, or phi4-mini; all unless given")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=[way for way in WAYS if way != "compiled"])
    parser.add_argument("--train-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train_in:
        return train_all(options.train_in, *options.ways)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not campaign(options.families, options.ways, Path(folder)))


if __name__ == "__main__":
    main()
