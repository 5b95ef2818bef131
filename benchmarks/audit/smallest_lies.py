"""The smallest lie of each kind that is caught. Each ladder is descended until a lie passes or changes nothing.

python benchmarks/audit/smallest_lies.py float64 | float32 | bfloat16

float64 is the diagnostic, and the others a tiny Llama under LoRA and AdamW. Each lie is told in one slot.
"""

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.extend(str(Path(__file__).resolve().parents[2] / folder) for folder in ("tests", "tests/audit"))

import lies
from forger import elsewhere, reissue, retell
from harness import train
from honest import Text, quickly

from rshd.audit.levels import audit
from rshd.audit.options import AuditOptions
from rshd.schemas.audit import Level
from rshd.schemas.records import Finish
from rshd.schemas.slots import Stage
from rshd.stages.policy.interface import Pair
from rshd.stages.streams import Stream

STEPS = 5
DECADES = (1.0, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


def token(size, scene):
    """Of all changes to the last token of a full-length response, the one whose margin is just above `size`."""
    records, policy, stops = scene.honest(), scene.trainer.policy, scene.task.prompter.stop_ids
    options = []
    for number, record in enumerate(records):
        if record.sample.finish is Finish.LENGTH or not stops:
            others = [(*record.sample.ids[:-1], one) for one in range(policy.network.shape.vocabulary)]
            key = Stream.at(scene.slot, *record.place).key
            found = policy.examine([Pair(record.sample.prompt_ids, ids) for ids in others], [key] * len(others))
            options += [(one.margins[-1], number, ids) for one, ids in zip(found, others, strict=True)]
    margin, number, ids = min(one for one in options if one[0] > size and one[2] != records[one[1]].sample.ids)
    print(f"    the margin is {margin:.3g}")
    records[number] = scene.with_ids(records[number], ids)
    return records


def ladders():
    """Name, stage, whether another machine is claimed, sizes, and the lie of a size."""
    yield "one token, margin above", Stage.ROLLOUT, False, (2, 1, 0.3, 0), lambda size: partial(token, size)
    for repair, words in ((False, "its own"), (True, "the true")):
        temperature = lambda size, repair=repair: partial(lies.other_temperature, factor=1 + size, repair=repair)  # noqa: E731
        stale = lambda size, repair=repair: partial(lies.stale_weights, steps=size, repair=repair)  # noqa: E731
        yield f"temperature with {words} log-probs, higher by", Stage.ROLLOUT, False, DECADES[1:], temperature
        yield f"stale weights with {words} log-probs, steps", Stage.ROLLOUT, False, (4, 2, 1), stale
    yield "weights pushed, share of the step", Stage.UPDATE, False, DECADES[5::2], lies.nudged_weights
    yield "weights pushed, another machine", Stage.UPDATE, True, DECADES[4:], lies.nudged_weights
    yield "extra response, advantage, another machine", Stage.UPDATE, True, DECADES, lies.extra_data
    weaker = lambda size: lies.scaled_distillation(1 - size)  # noqa: E731
    yield "distillation weakened by, another machine", Stage.UPDATE, True, DECADES, weaker


def main(precision, scratch):
    folders = (scratch / str(number) for number in itertools.count())
    if precision == "float64":
        honest, options = train(next(folders), "seeds=42", f"steps={STEPS}"), AuditOptions()
    else:
        text = Text(scratch)
        settings = [f"model.precision={precision}", f"steps={STEPS}", "optimizer.learning_rate=1e-4", "data.eval=null"]
        honest, options = text.train(next(folders), *settings), AuditOptions(graders=(text.grader,))
    last = honest.step(42, STEPS)
    print(f"{precision}: {len(last.rollouts)} rollouts of {sum(len(one.sample.ids) for one in last.rollouts)} tokens")
    for name, stage, moved, sizes, lie in ladders():
        caught, end = None, "the ladder ends"
        for size in sizes:
            run, _ = retell(honest, next(folders), stage, lie(size))
            told = run.step(42, STEPS)
            same_ids = [one.sample.ids for one in told.rollouts] == [one.sample.ids for one in last.rollouts]
            if (told.update == last.update and stage is Stage.UPDATE) or (same_ids and "true" in name):
                end = f"{size:g} changes no token or weight"
                break
            run = reissue(run, next(folders), rewrite=elsewhere) if moved else run
            level = Level.UPDATES if stage is Stage.UPDATE else Level.SAMPLES
            if audit(run.path, level, AuditOptions(graders=options.graders, steps=(STEPS,))).verdict != "failed":
                end = f"{size:g} passes"
                break
            caught = size
        print(f"  {name}: caught at {caught}; {end}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, quickly():
        main(sys.argv[1], Path(folder))
