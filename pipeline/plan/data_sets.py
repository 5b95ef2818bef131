"""A config's data sets, loaded and checked before a run starts."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from rshd.plan.used_columns import VERL, columns_read
from rshd.schemas.config import Config
from rshd.schemas.data import DataOrigin, DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN, Graders, items_of
from rshd.schemas.problem import Problem
from rshd.stages.builtin import arithmetic
from rshd.stages.builtin.control.problems import problems
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.data.load import Loaded, load
from rshd.stages.tasks.data.names import key
from rshd.stages.tasks.data.needs import Needs
from rshd.stages.tasks.data.overlap import shared_problems
from rshd.stages.tasks.interface import TRAIN

_log = logging.getLogger(__name__)

ColumnsOf = Callable[[str], Iterable[str] | None]
"""For `FILE.py:NAME`, the columns that it reads, or None if it may read any."""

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


def own_columns(function: str) -> Iterable[str] | None:
    from rshd.stages.tasks.graders.sources import locate

    path, name = locate(function)
    return columns_read(path.read_bytes(), name)


def _faults(graders: Sequence[str], problems: Sequence[Problem]) -> Iterator[str | None]:
    from rshd.stages.tasks.graders import built_in

    names = [built_in.suited_to(problems) if name == "auto" else name for name in graders]
    for problem in problems:
        yield next(filter(None, (built_in.fault(name, problem) for name in names)), None)


def needs_of(
    source: DataSource,
    graders: Graders,
    *,
    training: bool,
    screen: str | None = None,
    split_by: str | None = None,
    read: ColumnsOf = own_columns,
) -> Needs:
    names = [item.name for item in items_of(graders)]
    built_in = [name for name in names if name in (*BUILT_IN, "auto")]
    functions = [read(name) for name in (*names, screen) if name and name not in built_in]
    named = [split_by or "", *(source.columns or ()), *(column for columns in functions for column in columns or ())]
    # A user who lists the columns would not think of those that verl passes under other names.
    named += VERL if None in functions else ()
    return Needs(
        answer=bool(built_in),
        columns=None if None in functions and source.columns is None else frozenset(map(key, filter(None, named))),
        turns=bool(functions),
        faults=partial(_faults, built_in),
        training=training,
    )


def read_set(config: Config, name: str, source: DataSource, read: ColumnsOf = own_columns) -> Loaded:
    if source.path.startswith(BUILTIN):
        return Loaded(tuple(_builtin(source, name)), "built in")
    needs = partial(needs_of, source, source.grader or config.grader, read=read)
    if name == TRAIN:
        return load(source, needs(training=True, screen=config.grading.screen))
    return load(source, needs(training=False, split_by=config.evaluation.split_by))


def _origin(loaded: Loaded, graders: Graders) -> DataOrigin:
    from rshd.stages.tasks.graders.grader import resolve

    return DataOrigin(
        sha256=loaded.sha256,
        layout=loaded.layout,
        problems=len(loaded.problems),
        grader=resolve(graders, loaded.problems),
        commit=loaded.commit,
        columns=loaded.columns,
        set_aside=loaded.set_aside,
    )


def load_set(config: Config, name: str, source: DataSource) -> tuple[Sequence[Problem], DataOrigin]:
    loaded = read_set(config, name, source)
    return loaded.problems, _origin(loaded, source.grader or config.grader)


def account(loaded: Loaded) -> list[str]:
    """What a user is told of a set beside its size and layout."""
    lines = [f"Commit: {loaded.commit}"] * bool(loaded.commit)
    lines += [f"Columns kept: {', '.join(loaded.columns)}"] * bool(loaded.columns)
    lines += [f"Set aside as unusable: {len(loaded.set_aside):,}"] * bool(loaded.set_aside)
    return lines + [f"  {cause}" for cause in loaded.causes]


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
    problems: dict[str, Sequence[Problem]] = {}
    origins = {}
    for name, source in config.sources.items():
        loaded = read_set(config, name, source)
        problems[name], origins[name] = loaded.problems, _origin(loaded, source.grader or config.grader)
        graders = ", ".join(item.name for item in items_of(origins[name].grader))
        heading = (
            f"Read {len(loaded.problems):,} {name} problems from {source.path} ({loaded.layout}); grader {graders}"
        )
        if not source.path.startswith(BUILTIN):
            _log.info("\n  ".join([heading, *account(loaded)]))
    check_held_out(config, problems)
    return problems, origins
