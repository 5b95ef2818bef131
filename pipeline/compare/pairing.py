"""Which runs make one experiment: equal in all but the arm and the step count, and with the same seeds."""

import difflib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any

from rshd.metrics.scoring import defines_score
from rshd.plan.changes import flatten
from rshd.read.diff import plan_differences
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.config import Arm
from rshd.schemas.errors import Refused

# Every key of the plan that is not named here must be equal, so a new setting is compared by default.
_FREE = (
    # What is being compared, and what follows from it.
    "config.method.arm",
    "config.steps",
    "config.seeds",
    "config.method.match_tokens",
    "matched",
    # Compared seed by seed, since runs of one arm have different seeds.
    "files.inputs/parent-*",
    # Names of things whose content is compared: the files, `model.sha256`, `parent` and each set's grader.
    "commit",
    "source_sha256",
    "source.differences",
    "config.data.*",
    "data.*.sha256",
    "data.*.layout",
    "config.grader",
    "config.model.name",
    "config.model.revision",
    "model.revision",
    "config.parent",
    "config.model.adapter",
    "files.source/user/prompts/*",
    "source.uncopied.user/prompts/*",
    # These change what is kept or shown, or where the work is done.
    "config.checkpoint_every",
    "config.evaluation.every",
    "config.evaluation.split_by",
    "config.token_budget",
    "config.device",
    "environment.libraries.torch",
    "environment.device",
    "environment.processes",
)
_NAMED = 6


def _items(graders: Any) -> list[tuple[str, float]]:
    listed: Any = [{"name": graders, "weight": 1.0}] if isinstance(graders, str) else graders
    return [(PurePath(one["name"]).name, one["weight"]) for one in listed]


def _matters(key: str, left: Any, right: Any) -> bool:
    if fnmatchcase(key, "data.*.grader") and left and right:
        return _items(left) != _items(right)
    return not any(fnmatchcase(key, pattern) for pattern in _FREE)


def _settings(run: Run) -> dict[str, Any]:
    return dict(flatten(run.config.model_dump(mode="json")))


def _within(key: str, names: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def _refuse_unknown(names: Sequence[str], run: Run) -> None:
    keys = list(_settings(run))
    for name in names:
        if not any(_within(key, [name]) for key in keys):
            near = difflib.get_close_matches(name, [*keys, *(key.partition(".")[0] for key in keys)], n=1)
            hint = f"did you mean '{near[0]}'?" if near else "name one as for --set, such as optimizer.learning_rate"
            raise Refused(f"--may-differ: there is no setting '{name}'; {hint}")


def _refuse_confounded(one: Run, other: Run, may_differ: Sequence[str] = ()) -> None:
    allowed = [f"config.{key}" for key in _settings(one) if _within(key, may_differ) and not defines_score(key)]
    found = [
        key.removeprefix("files.")
        if key.startswith("files.")
        else f"{key.removeprefix('config.')} ({left!r:.40} against {right!r:.40})"
        for key, (left, right) in plan_differences(one, other).items()
        if _matters(key, left, right) and not _within(key, allowed)
    ]
    if found:
        more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
        raise Refused(
            f"{one.path} and {other.path} differ in more than the arm and step count: "
            f"{', '.join(found[:_NAMED])}{more}. Run both with the same settings, data, model and source, "
            "or name those that were tuned for each arm with `rshd compare --may-differ`, if they define no score."
        )


def _by_seed(arm: Arm, runs: Sequence[Run]) -> dict[int, Run]:
    for other in runs[1:]:
        _refuse_confounded(runs[0], other)
    found: dict[int, Run] = {}
    for run in runs:
        for seed in run.config.seeds:
            if seed in found:
                raise Refused(
                    f"seed {seed} of the arm {arm} is in both {found[seed].path} and {run.path}, "
                    "and would count twice; leave one of them out"
                )
            found[seed] = run
    # Runs matched to different seeds' token counts differ in length by design.
    lengths = {None if run.plan.matched else run.config.steps for run in runs}
    if len(lengths) > 1:
        named = ", ".join(f"{run.path} ({run.config.steps})" for run in runs)
        raise Refused(f"the runs of the arm {arm} differ in how their steps were set: {named}; compare them apart")
    return dict(sorted(found.items()))


def tuned_settings(runs: Sequence[Run]) -> dict[str, dict[Arm, Any]]:
    """Of runs that pair up: each arm's value of the settings that differ only by leave of `may_differ`."""
    arms = {arm: _settings(run) for arm in Arm for run in runs if run.config.method.arm is arm}
    keys = {
        key.removeprefix("config.")
        for other in runs[1:]
        for key, values in plan_differences(runs[0], other).items()
        if key.startswith("config.") and _matters(key, *values)
    }
    return {key: {arm: values.get(key) for arm, values in arms.items()} for key in sorted(keys)}


def pair_up(runs: Sequence[Run], may_differ: Sequence[str] = ()) -> dict[Arm, dict[int, Run]]:
    """The run that holds each seed of each arm.

    `may_differ` names settings, or whole sections, that may differ between arms, though never within one.
    """
    for run in runs:
        run.refuse_pilot("compared")
    for other in runs[1:]:
        _refuse_unknown(may_differ, other)
        _refuse_confounded(runs[0], other, may_differ)
    members = {arm: [run for run in runs if run.config.method.arm is arm] for arm in Arm}
    arms = {arm: _by_seed(arm, found) for arm, found in members.items() if found}
    if len(arms) < 2:
        raise Refused(
            f"a comparison needs runs of two arms, found {', '.join(arms) or 'none'}; "
            "make another with `--set method.arm=ARM`"
        )
    seeds = {seed for found in arms.values() for seed in found}
    for arm, found in arms.items():
        if missing := ",".join(map(str, sorted(seeds - found.keys()))):
            raise Refused(
                f"the arm {arm} lacks the seed(s) {missing}, and leaving seeds out could bias the result; "
                f"run it with `--seeds {missing}` and add that run"
            )
    for seed in sorted(seeds):
        first, *others = (found[seed] for found in arms.values())
        names = layout.parent_weights(seed), layout.parent_checkpoint(seed)
        for other in others:
            if any(first.plan_receipt.digests.get(name) != other.plan_receipt.digests.get(name) for name in names):
                raise Refused(
                    f"{first.path} and {other.path} name one parent, but start seed {seed} from different weights; "
                    "audit both with --parent"
                )
    return arms
