"""Time each step of a real, sealed run. `versus_trl.py` runs this.

Usage: rshd_steps.py CONFIG.json OUT.json
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from measures import peak_memory

from rshd.plan import planning
from rshd.schemas.config import Config
from rshd.schemas.slots import Stage
from rshd.stages.policy.engine import Engine
from rshd.stages.policy.train.trainer import Trainer
from rshd.train import runner
from rshd.train.weight_history import WeightHistory


class Stopwatch:
    """Sums the time spent inside chosen functions."""

    def __init__(self) -> None:
        self.spent: dict[str, float] = {}

    def watch(self, owner: object, function: str, name: str) -> None:
        inner = getattr(owner, function)

        def timed(*arguments, **options):
            started = time.perf_counter()
            try:
                return inner(*arguments, **options)
            finally:
                self.spent[name] = self.spent.get(name, 0) + time.perf_counter() - started

        setattr(owner, function, timed)


def counts(run, number: int) -> dict[str, int]:
    step = run.step(run.config.seeds[0], number)

    def tokens(*stages: Stage) -> int:
        chosen = [records for (stage, _), records in step.records.items() if stage in stages]
        return sum(len(record.sample.ids) for records in chosen for record in records if record.sample)

    return {
        "tokens": tokens(Stage.ROLLOUT, Stage.NOTE, Stage.REPLAY),
        "note_tokens": tokens(Stage.NOTE),
        "replay_tokens": tokens(Stage.REPLAY),
        "mixed_groups": sum(0 < group.passes < group.size for group in step.groups().values()),
    }


def measure(config: Config, folder: Path) -> dict:
    watch = Stopwatch()
    watch.watch(runner, "compute", "stages")
    watch.watch(WeightHistory, "_rebuild", "loading")
    watch.watch(Trainer, "digest", "hashing")
    watch.watch(Trainer, "backward", "training")
    watch.watch(Engine, "sample", "sampling")
    steps, peak = [], 0.0

    def step_ended(slot, _) -> None:
        nonlocal started, peak
        print(f"{slot}: {time.perf_counter() - started:.1f} s into its step", file=sys.stderr, flush=True)
        if slot.stage is Stage.UPDATE:
            spent, watch.spent = watch.spent, {}
            whole = time.perf_counter() - started
            # All that happens between stages, plus the digests of weights taken within them.
            evidence = whole - spent.pop("stages") + spent["hashing"]
            steps.append({"seconds": whole - spent.pop("loading", 0), "evidence": evidence, **spent})
            print(steps[-1], file=sys.stderr, flush=True)
            peak, started = max(peak, peak_memory(config.device)), time.perf_counter()

    run = planning.start(config, folder)
    started = time.perf_counter()
    runner.advance(run, runner.RunOptions([step_ended]))
    runner.seal(run)
    return {"steps": [step | counts(run, number) for number, step in enumerate(steps, 1)], "peak_gib": peak}


if __name__ == "__main__":
    _, source, target = sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(Config.model_validate_json(Path(source).read_bytes()), Path(scratch) / "run")
    Path(target).write_text(json.dumps(result))
