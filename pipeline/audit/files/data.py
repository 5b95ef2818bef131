"""Check 1.10: the stored problems against their origin. No path or hub name from the plan is opened."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from rshd.audit import checks
from rshd.audit.results import Results, expect
from rshd.plan import data_sets
from rshd.plan.used_columns import columns_read
from rshd.receipts import digests, layout
from rshd.receipts.run import Run
from rshd.receipts.source import USER
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Problem
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.data.needs import Needs
from rshd.stages.tasks.interface import TRAIN

Problems = Mapping[str, Sequence[Problem]]


def _compare(name: str, origin: str, expected: Sequence[Problem], stored: Problems) -> None:
    where = f"{layout.problems(name)} against {origin}"
    for number, (one, other) in enumerate(zip(expected, stored[name], strict=False), start=1):
        if one != other:
            expect(f"{where}, line {number}", "problem", one.model_dump(), other.model_dump())
    expect(where, "problems", len(expected), len(stored[name]))


def _columns_read(run: Run, name: str, function: str) -> Iterable[str] | None:
    """From the run's copy of the function, which is parsed and never run. Without one, the plan's word is taken."""
    file, _, defined = function.rpartition(":")
    copies = [one for one in run.source_digests if one.startswith(USER) and Path(one).name == Path(file).name]
    if len(copies) == 1 and (run.path / layout.SOURCE / copies[0]).exists():
        return columns_read(run.input(layout.SOURCE + copies[0]), defined)
    return run.plan.data[name].columns


def _check(run: Run, name: str, path: str, stored: Problems, *, same_bytes: bool = False) -> None:
    """The set is read again with the run's settings. No grader's file is opened but the run's own copy."""
    origin, source = run.plan.data[name], run.config.sources[name]
    changes: dict[str, object] = {"path": path}
    if Path(path).is_file():
        changes |= dict.fromkeys(("subset", "split", "revision", *(() if same_bytes else ("encoding",))))
    elif origin.commit and not Path(path).is_dir():
        changes["revision"] = origin.commit
    source = source.model_copy(update=changes)
    if run.plan.rules.data == 1 and not path.startswith(data_sets.BUILTIN):
        # Such a run kept every row and column, and had no prefills.
        _compare(name, path, load(source.model_copy(update={"prefill": False}), Needs(wary=False)).problems, stored)
        return
    loaded = data_sets.read_set(run.config, name, source, partial(_columns_read, run, name))
    _compare(name, path, loaded.problems, stored)
    where = f"{layout.PLAN}, data.{name}, against {path}"
    expect(where, "rows set aside", *([one.model_dump() for one in side.set_aside] for side in (loaded, origin)))
    expect(where, "columns kept", loaded.columns, origin.columns)
    if loaded.commit and origin.commit:
        expect(where, "commit", loaded.commit, origin.commit)


def _tie(run: Run, path: Path, names: Sequence[str], stored: Problems) -> list[str]:
    """The sets that this file holds. A copy with other line endings, or an export of hub data, holds them too."""
    digest = digests.of_file(path) if path.is_file() else None
    claimed = [name for name in names if digest and run.plan.data[name].sha256 == digest]
    alike = sorted(names, key=lambda name: Path(run.config.sources[name].path).name != path.name)
    tied, errors = [], []
    for name in claimed or alike:
        try:
            _check(run, name, str(path), stored, same_bytes=bool(claimed))
            tied.append(name)
        except Refused as error:
            # The very file that the run names cannot be one that a run refuses.
            own = claimed and path.suffixes == Path(run.config.sources[name].path).suffixes
            errors.append(Damaged(str(error)) if own or (run.plan.rules.data == 1 and path.exists()) else error)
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
                _check(run, name, sources[name].path, stored)
            except Refused as error:
                raise Damaged(str(error)) from None
        tied = {name for path in paths for name in _tie(run, path, outside, stored)}
    results.count(checks.DATA, len(tied))
    for name in outside:
        if name not in tied:
            results.skip(checks.DATA, f"pass --data with your copy of the {name} data, {sources[name].path}")
