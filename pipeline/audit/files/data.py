"""Check 1.10: the stored problems against their origin. No path or hub name from the plan is opened."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rshd.audit import checks
from rshd.audit.results import Results, expect
from rshd.plan import data_sets
from rshd.receipts import digests, layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Problem
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.interface import TRAIN

Problems = Mapping[str, Sequence[Problem]]


def _compare(name: str, origin: str, expected: Sequence[Problem], stored: Problems) -> None:
    where = f"{layout.problems(name)} against {origin}"
    for number, (one, other) in enumerate(zip(expected, stored[name], strict=False), start=1):
        if one != other:
            expect(f"{where}, line {number}", "problem", one.model_dump(), other.model_dump())
    expect(where, "problems", len(expected), len(stored[name]))


def _loaded(run: Run, name: str, path: str) -> Sequence[Problem]:
    """With the run's columns and limit. No grader's file is opened."""
    from rshd.stages.tasks.data.load import load

    changes: dict[str, str | None] = {"path": path, "grader": "exact"}
    if Path(path).is_file():
        changes |= dict.fromkeys(("subset", "split", "revision"))
    source = run.config.sources[name].model_copy(update=changes)
    if path.startswith(data_sets.BUILTIN):
        return data_sets.load_set(run.config, name, source)[0]
    return load(source, run.plan.data[name].grader).problems


def _tie(run: Run, path: Path, names: Sequence[str], stored: Problems) -> list[str]:
    """The sets that this file holds. A copy with other line endings, or an export of hub data, holds them too."""
    digest = digests.of_file(path) if path.is_file() else None
    claimed = [name for name in names if digest and run.plan.data[name].sha256 == digest]
    alike = sorted(names, key=lambda name: Path(run.config.sources[name].path).name != path.name)
    tied, errors = [], []
    for name in claimed or alike:
        try:
            _compare(name, str(path), _loaded(run, name, str(path)), stored)
            tied.append(name)
        except Refused as error:
            errors.append(error)
    if errors and (claimed or not tied):
        raise errors[0]
    return tied


def check_origins(run: Run, stored: Problems, paths: Sequence[Path], results: Results) -> None:
    sources = run.config.sources
    built_in = [name for name, one in sources.items() if one.path.startswith(data_sets.BUILTIN)]
    outside = [name for name in sources if name not in built_in]
    if paths and not outside:
        raise Refused("--data: this run's problems are built in, and are checked without a file; leave it out")
    tied: set[str] = set()
    with results.must(checks.DATA, len(built_in) if sources else 1):
        if not sources:
            _compare(TRAIN, "the diagnostic", diagnostic.problems(run.config.problems_per_step), stored)
        for name in built_in:
            try:
                _compare(name, sources[name].path, _loaded(run, name, sources[name].path), stored)
            except Refused as error:
                raise Damaged(str(error)) from None
        tied = {name for path in paths for name in _tie(run, path, outside, stored)}
    results.count(checks.DATA, len(tied))
    for name in outside:
        if name not in tied:
            results.skip(checks.DATA, f"pass --data with your copy of the {name} data, {sources[name].path}")
