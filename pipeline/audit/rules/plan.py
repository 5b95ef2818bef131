"""Checks 2.12 to 2.14: whatever planning refuses, an honest run does not hold."""

from typing import cast

from rshd.audit import checks
from rshd.audit.files.integrity import refuse_damaged
from rshd.audit.options import AuditOptions
from rshd.audit.results import Results, Unchecked, blaming, expect
from rshd.audit.rules.sandbox import SandboxedPrompter
from rshd.audit.rules.task import WITHHELD, AuditTask, withheld
from rshd.plan import data_sets
from rshd.plan.held_out import HeldOut
from rshd.plan.parent import ancestors
from rshd.plan.planning import refuse_unclear_pass
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.graders import BUILT_IN, deciding, items_of, labelled
from rshd.stages.tasks.graders.built_in import suited_to
from rshd.stages.tasks.graders.grader import Grader
from rshd.stages.tasks.interface import TRAIN, Task
from rshd.stages.tasks.prompts import check_fit


def check_plan(run: Run, auditor: AuditTask, results: Results) -> None:
    """Check 2.12. The diagnostic's refusals are all the config's own, which reading the plan applies."""
    config, problems = run.config, auditor.task.problems
    with results.must(checks.ACCEPTED), blaming(layout.PLAN):
        if auditor.workers is None:
            return
        if withheld(auditor.task):
            raise Unchecked(WITHHELD)
        for name, source in config.sources.items():
            asked, planned = items_of(source.grader or config.grader), run.plan.data[name].grader
            due = [
                one.model_copy(update={"name": suited_to(problems[name])}) if one.name == "auto" else one
                for one in asked
            ]
            expect(f"the {name} data", "grader", due, list(items_of(planned)))
            # The author's own functions are never opened.
            decider = deciding(planned, config.grading.pass_by)
            for label in (label for label, item in labelled(planned).items() if item.name in BUILT_IN):
                grading = config.grading if label == decider else config.grading.model_copy(update={"threshold": None})
                Grader(labelled(planned)[label].name, grading, auditor.workers).check(problems[name])
        refuse_unclear_pass(config, run.plan.data[TRAIN].grader)
        cast(SandboxedPrompter, auditor.task.prompter).check()
        check_fit(auditor.task.prompter, problems)


def _ancestors(run: Run, held_out: HeldOut, options: AuditOptions, results: Results) -> None:
    """Check 2.14. Check 1.11 says whether the parent is this run's."""
    tied = options.parent and results.result(checks.PARENT).status.holds
    line = ancestors(Run(options.parent), lambda child: options.ancestors) if options.parent and tied else []
    for ancestor in line:
        with results.check(checks.ANCESTORS), blaming(layout.PLAN):
            refuse_damaged(ancestor.path)
            if layout.problems(TRAIN) in ancestor.withheld:
                raise Unchecked(f"the training problems of {ancestor.path} are withheld")
            held_out.refuse_recorded(ancestor)
    if missing := [run, *line][-1].plan.parent:
        with results.check(checks.ANCESTORS):
            raise Unchecked(f"pass --parent for each ancestor, in order; the next has the seal {missing}")


def check_held_out(run: Run, task: Task, options: AuditOptions, results: Results) -> None:
    """Checks 2.13 and 2.14. Check 2.2 has shown that the records hold the prompts that the templates give."""
    config, held_out = run.config, None
    results.count(checks.ANCESTORS, 0)
    if not config.data.eval:
        return
    count = sum(len(task.problems[f"eval-{name}"]) for name in config.data.eval)
    with results.check(checks.UNSEEN, count), blaming(layout.PLAN):
        if withheld(task):
            results.skip(checks.ANCESTORS, WITHHELD if run.plan.parent else "", int(bool(run.plan.parent)))
            raise Unchecked(WITHHELD)
        held_out = HeldOut(config, task.problems, task.prompter)
        data_sets.check_held_out(config, task.problems)
        held_out.refuse_planned()
    if held_out:
        _ancestors(run, held_out, options, results)
