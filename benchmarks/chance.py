"""How often the chance test and the selection test flag notes that are useless, and notes that are not.

python benchmarks/chance.py [--seeds 100] [--simulations 400]
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binom

from rshd import api
from rshd.metrics.chance import Trial, chance_metrics
from rshd.metrics.intervals import mean_interval
from rshd.metrics.selection import selection_metrics

GROUP = 8
TESTS = ("chance", "selection", "trap")


@dataclass(frozen=True)
class World:
    groups: int = 150 * 14
    problems: int = 7500
    replays: int = 2
    difficulty: tuple[float, float] = (0.5, 0.5)
    """The problems' true pass rates follow this beta distribution."""
    rejected: float = 0.2
    """The share of notes that the screen rejects, on average. Easy problems' notes leak more often."""
    gain: float = 0.0
    """The share of would-be failures that a note turns into passes."""
    swing: float = 0.0
    """Half of the notes add this to the pass rate and half take it off, as far as both fit between 0 and 1."""


WORLDS = {
    "paper-sized": World(),
    "paper-sized, hard problems": World(difficulty=(0.5, 4.5)),
    "paper-sized, 100 problems met again and again": World(problems=100),
    "paper-sized, half of the notes rejected": World(rejected=0.5),
    "paper-sized, 4 replays": World(replays=4),
    "100 groups": World(groups=100),
    "100 groups, pass rate 0.5%": World(groups=100, difficulty=(1, 199)),
    "40 groups, pass rate 1%": World(groups=40, difficulty=(1, 99)),
    "8 groups": World(groups=8),
    "2 groups": World(groups=2),
    "paper-sized, notes mend 3% of failures": World(gain=0.03),
    "paper-sized, notes help or harm by 10 points": World(swing=0.1),
    "paper-sized, notes help or harm by 15 points": World(swing=0.15),
    "paper-sized, notes help or harm by 30 points": World(swing=0.3),
}


def simulate(world, random):
    """The replayed first-round notes of one run."""
    problems = np.resize(random.permutation(world.problems), world.groups)
    every_rate = random.beta(*world.difficulty, world.problems)
    rates = every_rate[problems]
    passes = random.binomial(GROUP, rates)
    rejected = np.minimum(world.rejected * (0.5 + rates / (2 * every_rate.mean())), 1)
    notes = random.binomial(GROUP - passes, 1 - rejected)
    plain = rates.repeat(notes)
    swings = random.choice([-1, 1], len(plain)) * np.minimum(world.swing, np.minimum(plain, 1 - plain))
    replayed = random.binomial(world.replays, np.clip(plain + world.gain * (1 - plain) + swings, 0, 1))
    groups = zip(problems.tolist(), passes.tolist(), np.split(replayed, notes.cumsum()[:-1]), strict=True)
    return [Trial(problem, passed, tuple(own.tolist())) for problem, passed, own in groups if len(own)]


def trap_flags(trials, replays):
    """The tempting test: more admissions than replays at the group's own pass rate would give."""
    luck = [float(binom.sf(passes * replays // GROUP, replays, passes / GROUP)) for passes in range(GROUP)]
    surplus = Counter()
    for one in trials:
        for passes in one.replay_passes:
            surplus[one.problem] += (passes * GROUP > one.group_passes * replays) - luck[one.group_passes]
    interval = mean_interval(list(surplus.values()), 0.0)
    return interval is not None and interval[0] > 0


def flagged(world, simulations):
    random, counts = np.random.default_rng(0), Counter()
    for _ in range(simulations):
        trials = simulate(world, random)
        counts["chance"] += chance_metrics(trials, GROUP, world.replays)["chance_beaten"]
        counts["selection"] += selection_metrics(trials, GROUP, world.replays)["selection_beaten"]
        counts["trap"] += trap_flags(trials, world.replays)
    return counts


def flagged_on_diagnostic(seeds, folder):
    run = api.run(preset="diagnostic", settings={"seeds": list(range(seeds))}, out=folder / "run")
    return {test: sum(metrics[f"{test}_beaten"] for metrics in run.seal.seeds.values()) for test in TESTS[:2]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="of the diagnostic; 0 leaves it out")
    parser.add_argument("--simulations", type=int, default=400, help="of each world")
    arguments = parser.parse_args()
    if arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"diagnostic, of {arguments.seeds} seeds: {flagged_on_diagnostic(arguments.seeds, Path(scratch))}")
    print(f"{f'flagged, of {arguments.simulations}':48}", *(f"{test:>10}" for test in TESTS))
    for name, world in WORLDS.items():
        counts = flagged(world, arguments.simulations)
        print(f"{name:48}", *(f"{counts[test]:10}" for test in TESTS), flush=True)
