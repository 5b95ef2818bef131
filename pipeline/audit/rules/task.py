"""The task as the auditor puts it together: the run's prompts, and the auditor's own graders and time limits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rshd.audit import checks
from rshd.audit.options import AuditOptions
from rshd.audit.results import Results, Unchecked
from rshd.audit.rules.sandbox import SandboxedPrompter
from rshd.plan.copies import function_digests, offered_functions, planned_function_digests
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.graders import BUILT_IN, items_of
from rshd.schemas.problem import Problem
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.interface import TRAIN, Judge, Task
from rshd.stages.tasks.workers.pool import Workers
from rshd.train.task import Withheld, planned_graders

# A timeout is false if the call ends here in this share of the run's limit: the author's machine may be slower.
HASTE = 0.1
# The CPU timer ticks every few milliseconds.
_SHORTEST_SECONDS = 0.01
WITHHELD = "the problems are withheld from this copy"


@dataclass(frozen=True)
class AuditTask:
    task: Task
    """Its judge has the auditor's patience."""
    hasty: Judge
    """For calls that are said to have timed out."""
    lacking: Mapping[str, str]
    """For each data set that cannot be graded here, why."""
    unscreenable: str = ""
    """Why notes cannot be screened here."""
    workers: Workers | None = None


def withheld(task: Task) -> list[str]:
    return [name for name, problems in task.problems.items() if isinstance(problems, Withheld)]


def _copies(run: Run, offered: Sequence[str], results: Results) -> dict[str, str]:
    """Check 2.11."""
    copies, planned = offered_functions(run, offered), run.config.user_functions
    with results.check(checks.GRADER, len(planned)):
        if len(copies) < len(planned):
            raise Unchecked("pass --grader FILE.py:NAME")
        if set(function_digests(copies.values()).values()) != planned_function_digests(run):
            raise Unchecked("your grader's files differ from the run's; yours gave the grades")
    return copies


def _lacking(names: Sequence[str | None], problems: Sequence[Problem], copies: Mapping[str, str]) -> str:
    missing = [name for name in names if name and name not in (*BUILT_IN, *copies)]
    advice = f"pass --grader FILE.py:NAME with your own copy of {', '.join(missing)}, which is run: read it first"
    return WITHHELD if isinstance(problems, Withheld) else advice if missing else ""


def _timed(config: Config, seconds: float) -> Config:
    return config.model_copy(update={"grading": config.grading.model_copy(update={"timeout": seconds})})


@contextmanager
def audit_task(
    run: Run, problems: Mapping[str, Sequence[Problem]], options: AuditOptions, results: Results
) -> Iterator[AuditTask]:
    from rshd.stages.tasks.graders.grader import Setting
    from rshd.stages.tasks.judge import TextJudge

    config, graders, copies = run.config, planned_graders(run.plan), _copies(run, options.graders, results)
    if config.task == "diagnostic":
        judge = diagnostic.TokenJudge()
        yield AuditTask(Task(diagnostic.TokenPrompter(), judge, problems), judge, {})
        return
    with Workers(1) as sandbox, Workers() as workers:
        sandbox.start()
        workers.start()
        brief = min(max(HASTE * config.grading.timeout, _SHORTEST_SECONDS), options.patience)
        setting = Setting(copies, checking=True)
        patient, hasty = (
            TextJudge(graders, _timed(config, one), workers, setting) for one in (options.patience, brief)
        )
        lacking = {
            name: reason
            for name, one in graders.items()
            if (reason := _lacking([item.name for item in items_of(one)], problems[name], copies))
        }
        unscreenable = _lacking([config.grading.screen], problems[TRAIN], copies)
        yield AuditTask(Task(SandboxedPrompter(run, sandbox), patient, problems), hasty, lacking, unscreenable, workers)
