"""Level 2: every record follows from those before it. One step is in memory at a time."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from rshd.audit import checks
from rshd.audit.files import integrity
from rshd.audit.results import Results, Unchecked, blaming, computable, expect, figures_of
from rshd.audit.rules import method
from rshd.audit.rules.playback import play_back
from rshd.audit.rules.regrade import check_grades, check_screenings
from rshd.audit.rules.task import WITHHELD, AuditTask, withheld
from rshd.metrics.remarks import remarks
from rshd.metrics.stages import Context, measure
from rshd.metrics.totals import run_metrics, spreads
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.audit import Level
from rshd.schemas.errors import Damaged
from rshd.schemas.records import Evaluation
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step
from rshd.stages.policy.train.schedule import rate_share
from rshd.stages.tasks.interface import TRAIN
from rshd.train.failures import refuse_unusable_grades

_SINCE_FORMAT_2 = re.compile(
    r"(^|\.)reward[._]|^(entropy|kl$|learning_rate|selection_)|^(responses|rollouts)_(undecided|skipped)|not_screened"
)


def _exact(run: Run) -> bool:
    """By the format and not by a rule's version, so that no claim in a later run buys any room."""
    return run.plan.format > 1


def _figures(run: Run, where: object, expected: Mapping[str, float | None], found: Mapping[str, float | None]) -> None:
    due = (name for name in expected if _exact(run) or not _SINCE_FORMAT_2.search(name))
    for name in dict.fromkeys([*due, *found]):
        figures_of(_exact(run))(where, f"metric {name:.80}", expected.get(name), found.get(name))


def _retired(run: Run, slot: Slot) -> dict[str, int]:
    """Metrics that only older runs have, with the value that they must have if check 2.8 passes."""
    return {"updates_on_rebuilt_weights": 0} if (run.plan.format, slot.stage) == (1, Stage.UPDATE) else {}


def _slot(slot: Slot, step: Step, run: Run, auditor: AuditTask, results: Results) -> None:
    config = run.config
    match slot.stage:
        case Stage.PROBE:
            with results.must(checks.PROBES), computable(slot):
                method.check_probes(slot, step.probes, config.method.lift_clip, _exact(run))
        case Stage.SCREEN:
            check_screenings(slot, step, auditor, config, results)
        case Stage.ADMIT:
            with results.must(checks.ADMISSION, len(step.decisions(slot.round))):
                method.check_decisions(slot, step, config)
        case Stage.UPDATE:
            with results.must(checks.LOSS), computable(slot):
                method.check_loss(slot, step, config, _exact(run))
                rate = config.optimizer.learning_rate * rate_share(config, slot.step)
                expect(slot, "learning_rate", rate if _exact(run) else None, step.update.learning_rate)
        case _:
            check_grades(slot, step, play_back(slot, step, auditor.task, config, results), auditor, results)
            with results.must(checks.GRADES, 0), blaming(layout.records(slot)):
                refuse_unusable_grades(slot, step.records[slot.stage, slot.round], config)


def _seed(run: Run, seed: int, auditor: AuditTask, results: Results) -> Counter[str]:
    config, counts = run.config, Counter[str]()
    sizes = {name: origin.problems for name, origin in run.plan.data.items()}
    baseline: list[Evaluation] = []
    context = Context(config, auditor.task.problems, lambda seed: baseline)
    left = None
    for _, slots in groupby(integrity.written(run, seed), lambda slot: slot.step):
        step = Step()
        for slot in slots:
            receipt = run.receipt(slot)
            with results.must(checks.PLACES):
                step.records[slot.stage, slot.round] = run.records(slot)
                method.check_places(slot, step, config, sizes)
            _slot(slot, step, run, auditor, results)
            if slot.stage in (Stage.ROLLOUT, Stage.UPDATE):
                with results.must(checks.LINEAGE):
                    method.check_lineage(slot, step, left, config)
            if slot.stage is Stage.UPDATE:
                left = step.update.weights_after
            with results.must(checks.METRICS), computable(slot):
                if (
                    slot.stage is Stage.EVALUATE
                    and config.evaluation.split_by
                    and set(withheld(auditor.task)) - {TRAIN}
                ):
                    raise Unchecked(WITHHELD)
                _figures(run, slot, measure(slot, step, context) | _retired(run, slot), receipt.predicate.metrics)
            if (slot.stage, slot.step) == (Stage.EVALUATE, 0):
                # Only their grades are used, and their tokens can take hundreds of megabytes.
                baseline += (one.model_copy(update={"sample": None}) for one in step.evaluations)
            counts.update(method.counts(slot, step))
    return counts


def _seal(run: Run, counts: Mapping[int, Counter[str]]) -> None:
    """Check 2.10: by the trainer's arithmetic, and the headline counts by the auditor's as well."""
    seal, seeds = run.seal, run_metrics(run)
    expect(layout.SEAL, "seeds", list(seeds), list(seal.seeds))
    for seed, counted in counts.items():
        where, found = f"{layout.SEAL}, seed {seed}", seal.seeds[str(seed)]
        _figures(run, where, seeds[str(seed)], found)
        _figures(run, where, counted, {name: found.get(name) for name in counted})
    summary = {name: one for name, one in spreads(seeds).items() if _exact(run) or not _SINCE_FORMAT_2.search(name)}
    expect(layout.SEAL, "summarised metrics", sorted(summary), sorted(seal.summary))
    for name, spread in summary.items():
        _figures(run, f"{layout.SEAL}, summary of {name}", dict(spread), dict(seal.summary[name]))
    if (due := tuple(remarks(run.plan, seeds))) != seal.remarks:
        odd = min(set(due) ^ set(seal.remarks), default="their order")
        raise Damaged(f"{layout.SEAL}: the remarks differ from those that the records give, in: {odd:.200}")


def check_rules(run: Run, auditor: AuditTask, results: Results) -> None:
    results.begin(Level.RULES)
    counts = {seed: _seed(run, seed, auditor, results) for seed in run.config.seeds}
    if run.sealed and not results.failure(checks.SEAL):
        with results.must(checks.METRICS), computable(layout.SEAL):
            _seal(run, counts)
