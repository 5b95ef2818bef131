"""`samples` against one plain transformers forward pass over each of a run's sequences.

python benchmarks/audit/samples_cost.py RUN

Libraries are imported before either is timed. The audit's time is all of it: the first two levels, hashing
and loading the model, and the student's scores.
"""

import os
import sys

import torch

from rshd.audit.levels import audit
from rshd.plan.base_model import planned
from rshd.receipts.run import Run
from rshd.schemas.audit import Level
from rshd.stages.policy.model.pretrained import base_model, trainable_model


def cpu_seconds():
    """Of this process and its finished workers. A busy machine changes these far less than the wall clock."""
    return sum(os.times()[:4])


def main(folder):
    run = Run(folder)
    records = (record for slot in run.slots() for record in run.records(slot))
    sequences = [one.sample.prompt_ids + one.sample.ids for one in records if getattr(one, "sample", None)]
    place, dtype = planned(run.config, run.plan.model), getattr(torch, run.config.precision)
    trainable_model(run.config, place, dtype)
    base_model.describe(place)
    model = base_model(place, dtype)
    started = cpu_seconds()
    with torch.inference_mode():
        for ids in sequences:
            model(torch.tensor([ids]), use_cache=False)
    plain = cpu_seconds() - started
    print(f"{len(sequences)} sequences, {sum(map(len, sequences))} tokens with their prompts: {plain:.1f} s")
    started = cpu_seconds()
    report = audit(run.path, Level.SAMPLES)
    seconds = cpu_seconds() - started
    print(f"samples {report.verdict}: {seconds:.1f} s, {seconds / plain:.2f} times as long")


if __name__ == "__main__":
    main(sys.argv[1])
