"""An audit from start to verdict. Each level imports what it needs, so that the first stays light."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rshd.audit import checks
from rshd.audit.files import integrity, ties
from rshd.audit.options import AuditOptions
from rshd.audit.results import Halt, Results
from rshd.metrics.scoring import scoring
from rshd.receipts.run import Run
from rshd.schemas.audit import AuditReport, Level
from rshd.schemas.errors import Refused
from rshd.train.failures import out_of_memory

_NOTHING = AuditOptions()
_INEXACT = (
    "the run was sampled in the inexact arithmetic of rshd 0.1.0, whose tokens and weights cannot be repeated. "
    "That release checks them within tolerances, but a forger can pass those; to rely on the run, train it again"
)


@contextmanager
def _as_far_as_possible(level: Level, results: Results) -> Iterator[None]:
    """A fault on the auditor's side says nothing about the run: it leaves this level and the deeper ones open."""
    try:
        yield
    except Halt as reason:
        results.abandon(level, str(reason))
    except Refused:
        raise
    except Exception as error:
        advice = "out of memory; pass a lower --token-budget, or use a larger machine"
        fault = f"the audit itself failed, which says nothing about the run: {type(error).__name__}: {error}"
        results.abandon(level, advice if out_of_memory(error) else fault)


def _contents(run: Run, level: Level, options: AuditOptions, results: Results) -> None:
    """All that needs the records to be understood. A cheaper level goes through the whole run first."""
    from rshd.audit.files.data import check_origins
    from rshd.audit.rules.plan import check_held_out, check_plan
    from rshd.audit.rules.records import check_rules
    from rshd.audit.rules.task import WITHHELD, audit_task
    from rshd.train.task import Withheld, stored_problems

    with results.must(checks.PLAN, 0):
        problems = stored_problems(run)
    if any(isinstance(one, Withheld) for one in problems.values()):
        results.skip(checks.DATA, WITHHELD, len(problems))
    else:
        check_origins(run, problems, options.data, results)
    if level is Level.FILES:
        return
    with audit_task(run, problems, options, results) as ready:
        check_plan(run, ready, results)
        check_rules(run, ready, results)
        check_held_out(run, ready.task, options, results)
        if level is Level.RULES:
            return
        with _as_far_as_possible(Level.SAMPLES, results):
            if not run.plan.rules.exact:
                raise Halt(_INEXACT)
            from rshd.audit.model.steps import check_deep

            check_deep(run, ready.task, level, options, results)


def audit(path: Path, level: Level = Level.RULES, options: AuditOptions = _NOTHING) -> AuditReport:
    """An unfinished run fails check 1.6, and is otherwise audited as far as it goes."""
    level, results = Level(level), Results()
    if level.depth < Level.SAMPLES.depth and (options.sample or options.steps):
        raise Refused("--sample and --step choose steps for the model to check; add --level samples or updates")
    run = seal_sha256 = None
    with _as_far_as_possible(Level.FILES, results):
        if run := integrity.open_run(path, results):
            results.planned(run.plan)
            integrity.check_files(run, results)
            seal_sha256 = run.seal_sha256 if run.sealed and not results.failure() else None
        if run and not results.failure(*integrity.WHOLE):
            ties.check_ties(run, options, results)
            if level is Level.FILES and not options.data:
                results.skip(checks.DATA, "pass --data, or for built-in data --level rules", len(run.plan.data))
            else:
                with _as_far_as_possible(Level.FILES if level is Level.FILES else Level.RULES, results):
                    _contents(run, level, options, results)
    found = tuple(map(results.result, checks.checks_of(level)))
    return AuditReport(
        seal_sha256=seal_sha256,
        plan_sha256=integrity.plan_sha256(path),
        level=level,
        sampled=results.spot_check is not None,
        checks=found,
        precision=run.config.precision if run else None,
        tokens=results.tokens,
        spot_check=results.spot_check,
        scoring=scoring(run.config) if run else {},
    )
