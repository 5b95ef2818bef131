"""Whether the settings, code, data and model at hand are still those that a run was planned with."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rshd.plan import base_model, copies, planning
from rshd.plan.data_sets import load_set
from rshd.receipts import codec, digests, layout, source
from rshd.receipts.run import Run
from rshd.receipts.store import own_source_command
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.sources import is_pattern


def flatten(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flatten(inner, f"{prefix}.{key}" if prefix else key)
    else:
        yield prefix, value


def differing(one: Any, other: Any) -> dict[str, tuple[Any, Any]]:
    """By dotted key."""
    left, right = dict(flatten(one)), dict(flatten(other))
    return {key: (left.get(key), right.get(key)) for key in left | right if left.get(key) != right.get(key)}


@dataclass(frozen=True)
class PlannedCode:
    """Prompt files are left out: their text is in the plan's config, and they are not read again."""

    package: dict[str, str]
    functions: set[str]
    """The digests of the files of the user's functions, wherever those lie now."""

    @classmethod
    def of(cls, run: Run) -> Self:
        package = {name: one for name, one in run.source_digests.items() if not name.startswith(source.USER)}
        return cls(package, copies.planned_function_digests(run))

    def changed_package(self) -> list[str]:
        found = {name: digests.of_bytes(path.read_bytes()) for name, path in source.package_files().items()}
        return sorted(name for name in self.package.keys() | found.keys() if self.package.get(name) != found.get(name))

    def changed_functions(self, config: Config, at_hand: Mapping[str, str]) -> list[str]:
        found = copies.function_digests(at_hand.get(name, name) for name in config.user_functions)
        changed = [str(path) for path, digest in found.items() if digest not in self.functions]
        return changed or (["a module that the grader imports"] if set(found.values()) != self.functions else [])


def changed_data(run: Run) -> list[str]:
    """A file that is gone has not changed: the run holds its own copy of the problems."""
    files = {Path(one.path).expanduser(): run.plan.data[name].sha256 for name, one in run.config.sources.items()}
    return [
        str(path) for path, sha256 in files.items() if sha256 and path.is_file() and digests.of_file(path) != sha256
    ]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 1} more file(s)" if len(names) > 1 else ""
    return f"{names[0]}{more} changed after the run was planned"


def refuse_changed_code(run: Run, at_hand: Mapping[str, str]) -> None:
    """The data is not looked at, since the run has its own copy of the problems."""
    planned = PlannedCode.of(run)
    if names := planned.changed_package():
        # The run's copy of the source has no weights, so it borrows the installed ones.
        built_in = run.config.model.name == base_model.CONTROL
        model = f" --model {shlex.quote(str(base_model.locate(base_model.CONTROL, None)))}" if built_in else ""
        command = own_source_command(run) + model
        raise Refused(f"{_listed(names)}. If you trust the run's own copy of rshd, finish it with: {command}")
    try:
        names = planned.changed_functions(run.config, at_hand)
    except Refused as error:
        raise Refused(f"{error}, or name your copy with `rshd resume RUN --grader FILE.py`") from None
    if names:
        raise Refused(
            f"{_listed(names)}. Put the old version back, or name a copy of it with `rshd resume RUN --grader FILE.py`"
        )


def changed_settings(run: Run, requested: Config) -> list[str]:
    return list(differing(planning.resolve(requested).model_dump(), run.config.model_dump()))


def _changed_folders(run: Run) -> Iterator[str]:
    """A folder or a glob has no digest of its own, so its problems are compared."""
    for name, one in run.config.sources.items():
        if Path(one.path).expanduser().is_dir() or is_pattern(one.path):
            lines, _ = codec.encode_lines(load_set(run.config, name, one)[0])
            if digests.of_bytes(lines) != run.plan_receipt.digests[layout.problems(name)]:
                yield one.path


def stale(run: Run, requested: Config) -> list[str]:
    """What differs, by name. Settings are compared first, so no path or name from the run alone is opened."""
    if settings := changed_settings(run, requested):
        return settings
    config, plan = run.config, run.plan
    code = PlannedCode.of(run)
    found = (
        code.changed_package() + code.changed_functions(config, {}) + changed_data(run) + list(_changed_folders(run))
    )
    files = [one.path for name, one in config.sources.items() if plan.data[name].sha256]
    found += [path for path in files if not Path(path).expanduser().exists()]
    if config.model.name and plan.model:
        folder = base_model.locate(config.model.name, config.model.revision or plan.model.revision)
        found += ["the base model"] if base_model.identify(folder).sha256 != plan.model.sha256 else []
    if config.parent and Run(config.parent).seal_sha256 != plan.parent:
        found.append("the parent run")
    return found
