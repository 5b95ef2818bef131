"""The task as the auditor puts it together: the run's prompts, and the auditor's own graders and time limits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import eq
from pathlib import PurePath

from rshd.audit import checks
from rshd.audit.options import AuditOptions
from rshd.audit.results import Results, Unchecked
from rshd.audit.rules.sandbox import SandboxedPrompter
from rshd.receipts import digests, layout, source
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN
from rshd.schemas.problem import Problem
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.graders.sources import locate, source_files
from rshd.stages.tasks.interface import Judge, Task
from rshd.stages.tasks.workers.pool import Workers

# A timeout is false if the call ends here in this share of the run's limit: the author's machine may be slower.
HASTE = 0.1
# The CPU timer ticks every few milliseconds.
_SHORTEST_SECONDS = 0.01


@dataclass(frozen=True)
class AuditTask:
    task: Task
    """Its judge has the auditor's patience."""
    hasty: Judge
    """For calls that are said to have timed out."""
    lacking: Mapping[str, str]
    """For each data set without a grader, what to supply."""
    workers: Workers | None = None


def _own_copy(planned: str, offered: Sequence[str]) -> str | None:
    """By the function's name, and among several by how much of the path is alike."""
    file, _, function = planned.rpartition(":")
    named = [one for one in offered if locate(one)[1] == function]

    def alike(name: str) -> list[bool]:
        return list(map(eq, reversed(locate(name)[0].parts), reversed(PurePath(file).parts)))

    return max(named, key=alike, default=None)


def _graders(run: Run, offered: Sequence[str], results: Results) -> dict[str, str]:
    """Check 2.11. A grader's name in the plan is only ever compared, never opened."""
    planned = {name: origin.grader for name, origin in run.plan.data.items()}
    custom = {name: one for name, one in planned.items() if run.config.sources and one not in BUILT_IN}
    copies = {name: copy for name, one in custom.items() if (copy := _own_copy(one, offered))}
    for one in offered:
        if one not in copies.values():
            used = ", ".join(sorted(set(planned.values())))
            raise Refused(f"--grader {one}: the run has no use for a function of that name; it graded with {used}")
    with results.check(checks.GRADER, len(custom)):
        if copies.keys() != custom.keys():
            raise Unchecked("pass --grader FILE.py:NAME")
        listed = run.source_digests.items()
        theirs = {digest for name, digest in listed if name.startswith(f"{source.USER}graders/")}
        if {digests.of_file(path) for one in copies.values() for path in source_files(one)} != theirs:
            raise Unchecked("your grader's files differ from those in the run's source; yours gave the grades")
    return {name: one for name, one in planned.items() if name not in custom} | copies


def _timed(config: Config, seconds: float) -> Config:
    return config.model_copy(update={"grading": config.grading.model_copy(update={"timeout": seconds})})


@contextmanager
def audit_task(
    run: Run, problems: Mapping[str, Sequence[Problem]], options: AuditOptions, results: Results
) -> Iterator[AuditTask]:
    from rshd.stages.tasks.judge import TextJudge

    config, graders = run.config, _graders(run, options.graders, results)
    if config.task == "diagnostic":
        judge = diagnostic.TokenJudge()
        yield AuditTask(Task(diagnostic.TokenPrompter(), judge, problems), judge, {})
        return
    with Workers(1) as sandbox, Workers() as workers:
        sandbox.start()
        workers.start()
        brief = min(max(HASTE * config.grading.timeout, _SHORTEST_SECONDS), options.patience)
        patient, hasty = (TextJudge(graders, _timed(config, one), workers) for one in (options.patience, brief))
        lacking = {
            name: f"pass --grader FILE.py:NAME with your own copy of {origin.grader}; read the author's in "
            f"{layout.SOURCE}{source.USER}graders/ first"
            for name, origin in run.plan.data.items()
            if name not in graders
        }
        yield AuditTask(Task(SandboxedPrompter(run, sandbox), patient, problems), hasty, lacking, workers)
