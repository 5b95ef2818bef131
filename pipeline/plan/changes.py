"""Whether the settings, code, data and model at hand are still those that a run was planned with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rshd.plan import base_model, planning
from rshd.plan.data_sets import load_set
from rshd.plan.planning import PROMPTS, code_paths
from rshd.receipts import codec, digests, layout, source
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused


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


def code_digests(config: Config) -> dict[str, str]:
    return {name: digests.of_bytes(path.read_bytes()) for name, path in code_paths(config).items()}


def planned_code(run: Run) -> dict[str, str]:
    """Prompt files are left out: their text is in the plan's config, and they are not read again."""
    return {name: one for name, one in run.source_digests.items() if not name.startswith(source.USER + PROMPTS)}


def changed_code(run: Run) -> list[str]:
    planned, found = planned_code(run), code_digests(run.config)
    return sorted(name for name in planned.keys() | found.keys() if planned.get(name) != found.get(name))


def changed_data(run: Run) -> list[str]:
    """A file that is gone has not changed: the run holds its own copy of the problems."""
    files = {Path(one.path).expanduser(): run.plan.data[name].sha256 for name, one in run.config.sources.items()}
    return [
        str(path) for path, sha256 in files.items() if sha256 and path.is_file() and digests.of_file(path) != sha256
    ]


def refuse_changed(run: Run, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 1} more file(s)" if len(names) > 1 else ""
        raise Refused(
            f"{names[0]}{more} changed after the run was planned, so it cannot go on. Put the old version back "
            f"(the run's source is in {run.path / layout.SOURCE}) and use `rshd resume`, or start a new run."
        )


def changed_settings(run: Run, requested: Config) -> list[str]:
    return list(differing(planning.resolve(requested).model_dump(), run.config.model_dump()))


def _changed_folders(run: Run) -> Iterator[str]:
    """A folder of data has no digest of its own, so its problems are compared."""
    for name, one in run.config.sources.items():
        if Path(one.path).expanduser().is_dir():
            lines, _ = codec.encode_lines(load_set(run.config, name, one)[0])
            if digests.of_bytes(lines) != run.plan_receipt.digests[layout.problems(name)]:
                yield one.path


def stale(run: Run, requested: Config) -> list[str]:
    """What differs, by name. Settings are compared first, so no path or name from the run alone is opened."""
    if settings := changed_settings(run, requested):
        return settings
    config, plan = run.config, run.plan
    found = changed_code(run) + changed_data(run) + list(_changed_folders(run))
    files = [one.path for name, one in config.sources.items() if plan.data[name].sha256]
    found += [path for path in files if not Path(path).expanduser().exists()]
    if config.model.name and plan.model:
        folder = base_model.locate(config.model.name, config.model.revision or plan.model.revision)
        found += ["the base model"] if base_model.identify(folder).sha256 != plan.model.sha256 else []
    if config.parent and Run(config.parent).seal_sha256 != plan.parent:
        found.append("the parent run")
    return found
