"""Levels 3 and 4: which steps are checked with the model, and from which checkpoints."""

import secrets
from collections.abc import Mapping, Sequence
from itertools import groupby

from rshd.audit import checks
from rshd.audit.files import integrity
from rshd.audit.model import loading
from rshd.audit.model.retrace import Retrace
from rshd.audit.options import AuditOptions
from rshd.audit.results import Halt, Results, Unchecked, expect
from rshd.audit.rules.task import WITHHELD, withheld
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.audit import Level, SpotCheck
from rshd.schemas.errors import Refused
from rshd.schemas.slots import Slot, Stage
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.train.trainer import Trainer
from rshd.stages.tasks.interface import TRAIN, Task
from rshd.train.policy_spec import PolicySpec
from rshd.train.probe import probe

# A seed's written slots, by step.
Steps = Mapping[int, Sequence[Slot]]


def _chosen(written: Mapping[int, Steps], options: AuditOptions, results: Results) -> set[tuple[int, int]]:
    """Seeds and steps. Step 0 counts if it holds an evaluation."""
    units = [
        (seed, number)
        for seed, steps in written.items()
        for number, slots in steps.items()
        if slots[-1].stage is not Stage.PROBE
    ]
    chosen = units
    if options.sample:
        chosen = secrets.SystemRandom().sample(units, min(options.sample, len(units)))
    elif options.steps:
        if unknown := set(options.steps) - {number for _, number in units}:
            raise Refused(f"--step {min(unknown)}: the run has sampled nothing at such a step")
        chosen = [unit for unit in units if unit[1] in options.steps]
    if len(chosen) < len(units):
        chance = len(chosen) / len(units) if options.sample else 0.0
        results.spot_check = SpotCheck(steps=len(chosen), of=len(units), detection_probability=chance)
    return set(chosen)


def _seed(retrace: Retrace, seed: int, steps: Steps, chosen: set[int]) -> None:
    run = retrace.run
    retrace.begin(seed)
    if 0 in chosen:
        retrace.evaluation(steps[0][-1], run.step(seed, 0))
    kept = {
        slot.step
        for slots in steps.values()
        for slot in slots
        if slot.stage is Stage.UPDATE and layout.checkpoint(slot) in run.receipt(slot).digests
    }
    start = at = 0
    for end in sorted(kept | {max(steps)}):
        numbers = range(start + 1, end + 1)
        if wanted := chosen.intersection(numbers):
            if at != start:
                retrace.restore(layout.update_slot(seed, start))
            retrace.stretch([steps[number] for number in numbers], end in kept, wanted)
            at = end if retrace.checks_updates or end in wanted else -1
        start = end


def _coverage(slots: Sequence[Slot], level: Level, results: Results) -> None:
    """Raise each total to what a whole audit would have looked at."""
    specs = {
        Stage.ROLLOUT: [checks.TOKENS],
        Stage.EVALUATE: [checks.EVALUATION],
        Stage.UPDATE: [checks.SCORES, checks.GRADIENT, checks.CHANGE, checks.BITS],
    }
    for stage, listed in specs.items():
        for check in listed:
            if check.level.depth <= level.depth:
                results.skip(check, "", sum(slot.stage is stage for slot in slots) - results.result(check).total)


def check_deep(run: Run, task: Task, level: Level, options: AuditOptions, results: Results) -> None:
    chains = {seed: integrity.written(run, seed) for seed in run.config.seeds}
    written = {
        seed: {number: list(slots) for number, slots in groupby(chain, lambda slot: slot.step)}
        for seed, chain in chains.items()
    }
    chosen = _chosen(written, options, results)
    spec: PolicySpec | None = None
    with results.must(checks.MODEL):
        spec = loading.planned_policy(run, options)
    if spec is None:
        return
    results.begin(Level.SAMPLES)
    results.begin(level)
    config = spec.config
    try:
        trainer = Trainer(load_policy(config, spec.folder, spec.stop_ids), config.optimizer)
    except Refused as error:
        raise Halt(str(error)) from None
    retrace = Retrace(run, trainer, results, level is Level.UPDATES)
    for seed, steps in written.items():
        if numbers := {number for one, number in chosen if one == seed}:
            _seed(retrace, seed, steps, numbers)
    if retrace.checks_updates:
        firsts = [chain[0] for chain in chains.values() if chain]
        with results.must(checks.PROBED, len(firsts)):
            if TRAIN in withheld(task):
                raise Unchecked(WITHHELD)
            probed = probe(task, run.config).model_dump()
            for slot in firsts:
                expect(slot, "probes", probed, run.records(slot)[0].model_dump())
    _coverage([slot for chain in chains.values() for slot in chain], level, results)
