"""Tune every arm on the control task by the same search, then compare the arms on five fresh seeds.

    python benchmarks/arms.py FOLDER [--arms grpo,shuffled]    runs already in FOLDER are not trained again

The search has seeds and held-out problems of its own. On the fresh seeds every arm generates at least RSHD's tokens.
Arms whose notes fail spend more tokens a step, and so get fewer steps; `--same-steps` gives them RSHD's steps too.
"""

import argparse
import math
import subprocess
import sys
from pathlib import Path

from rshd.plan import planning, settings
from rshd.plan.parent import matched_steps
from rshd.read.text import table
from rshd.receipts.run import Run
from rshd.schemas.config import Arm
from rshd.train import runner

GRID = [("adamw", rate) for rate in (2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3)] + [
    ("sgd", rate) for rate in (0.25, 0.5, 1.0, 2.0)
]
SEARCH = ("seeds=101,102", "data.eval.split=validation", "evaluation.every=null")
FRESH = ("seeds=1,2,3,4,5",)
# An arm's tokens per step vary a little, and a run that falls short has to be made again.
MARGIN = 1.02


def trained(folder, overrides, arm, optimizer, steps):
    name, rate = optimizer
    out = folder / f"{arm}-{name}-{rate}-{steps}"
    chosen = f"method.arm={arm}", f"optimizer.name={name}", f"optimizer.learning_rate={rate}", f"steps={steps}"
    run = Run(out) if out.exists() else planning.start(settings.load_config(None, "control", overrides + chosen), out)
    run = run if run.sealed else runner.complete(run, runner.RunOptions())
    print(f"{out}: {score(run):.3f} on {tokens(run):,.0f} tokens a seed", file=sys.stderr, flush=True)
    return run


def score(run):
    return run.seal.summary["eval_pass_rate"].mean


def tokens(run):
    return run.seal.summary["tokens_training"].mean


def steps_to_match(rshd, other, fewest):
    return max(fewest, math.ceil(other.config.steps * MARGIN * tokens(rshd) / tokens(other)))


def search(folder, arm, steps):
    return {optimizer: trained(folder / "search", SEARCH, arm, optimizer, steps) for optimizer in GRID}


def best(runs):
    return max(runs, key=lambda optimizer: score(runs[optimizer]))


def experiment(folder, rivals, same_steps):
    """Each arm's search, and its run on the fresh seeds with the best setting."""
    steps = settings.load_config(None, "control").steps
    searches = {Arm.RSHD: search(folder, Arm.RSHD, steps)}
    chosen = best(searches[Arm.RSHD])
    tuned, rshd = searches[Arm.RSHD][chosen], trained(folder, FRESH, Arm.RSHD, chosen, steps)
    finals, fewest = [rshd], steps if same_steps else 1
    for arm in rivals:
        if arm is Arm.GRPO:
            length = matched_steps(tuned)
        else:
            length = steps_to_match(tuned, trained(folder / "search", SEARCH, arm, chosen, steps), fewest)
        searches[arm] = search(folder, arm, length)
        own = best(searches[arm])
        run = trained(folder, FRESH, arm, own, steps_to_match(rshd, searches[arm][own], fewest))
        while tokens(run) < tokens(rshd):
            run = trained(folder, FRESH, arm, own, steps_to_match(rshd, run, fewest))
        finals.append(run)
    return searches, finals


def by_seed(run):
    seeds = run.seal.seeds.values()
    rates = " ".join(f"{one['eval_pass_rate']:.2f}" for one in seeds)
    return [run.config.method.arm, rates, str(sum(one["chance_beaten"] for one in seeds))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arms", default="grpo,shuffled,placebo,untested", help="to hold against RSHD")
    parser.add_argument("--same-steps", action="store_true")
    arguments = parser.parse_args()
    rivals = [Arm(name) for name in arguments.arms.split(",")]
    searches, finals = experiment(arguments.folder, rivals, arguments.same_steps)
    rows = [[arm, *(f"{score(run):.3f}" for run in runs.values())] for arm, runs in searches.items()]
    print(table(["search", *(f"{name} {rate}" for name, rate in GRID)], rows), end="\n\n")
    print(
        table(["arm", "held out, by seed", "flagged by the chance test"], map(by_seed, finals)), end="\n\n", flush=True
    )
    compare = [sys.executable, "-m", "rshd", "compare", "--may-differ", "optimizer", *(run.path for run in finals)]
    subprocess.run(compare, check=True)
