"""A config's data sets, loaded and checked before a run starts."""

from collections.abc import Mapping, Sequence

from rshd.schemas.config import Config
from rshd.schemas.data import DataOrigin, DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.stages.builtin import arithmetic
from rshd.stages.builtin.control.problems import problems
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.data.overlap import shared_problems
from rshd.stages.tasks.interface import TRAIN

BUILTIN = "builtin:"
# Seeds the built-in word problems. A run's own seeds order them, so all seeds share one held-out set.
_ARITHMETIC_SEED = 0


def _builtin(source: DataSource, name: str) -> Sequence[Problem]:
    split = source.split or ("train" if name == TRAIN else "test")
    if source.path == "builtin:arithmetic":
        return arithmetic.problems(split, _ARITHMETIC_SEED)[: source.limit]
    if source.path == "builtin:control":
        return problems(split)[: source.limit]
    raise Refused(f"there is no data set '{source.path}'; the built-in ones are builtin:arithmetic and builtin:control")


def load_set(config: Config, name: str, source: DataSource) -> tuple[Sequence[Problem], DataOrigin]:
    from rshd.stages.tasks.data.load import load
    from rshd.stages.tasks.graders.grader import resolve

    if source.path.startswith(BUILTIN):
        problems, layout, sha256 = _builtin(source, name), "built in", None
    else:
        loaded = load(source, source.grader or config.grader)
        problems, layout, sha256 = loaded.problems, loaded.layout, loaded.sha256
    grader = resolve(source.grader or config.grader, problems)
    return problems, DataOrigin(sha256=sha256, layout=layout, problems=len(problems), grader=grader)


def check_held_out(config: Config, problems: Mapping[str, Sequence[Problem]]) -> None:
    for name in config.data.eval:
        if shared := shared_problems(problems[TRAIN], problems[f"eval-{name}"]):
            raise Refused(
                f"data.eval.{name} shares {len(shared)} problem(s) with data.train, first its problem "
                f"{shared[0][1] + 1} (problem {shared[0][0] + 1} there); remove them from one of the two"
            )
    column = config.evaluation.split_by
    held_out = [problem for name in config.data.eval for problem in problems[f"eval-{name}"]]
    if column and held_out and not any(column in problem.columns for problem in held_out):
        raise Refused(f"evaluation.split_by: no held-out set has a column '{column}'")


def load_sets(config: Config) -> tuple[dict[str, Sequence[Problem]], dict[str, DataOrigin]]:
    if config.task == "diagnostic":
        count = config.problems_per_step
        origin = DataOrigin(sha256=None, layout="built in", problems=count, grader="diagnostic")
        return {TRAIN: diagnostic.problems(count)}, {TRAIN: origin}
    loaded = {name: load_set(config, name, source) for name, source in config.sources.items()}
    problems = {name: pair[0] for name, pair in loaded.items()}
    check_held_out(config, problems)
    return problems, {name: pair[1] for name, pair in loaded.items()}
