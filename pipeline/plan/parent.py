"""What a new run takes from a sealed one: its final weights, or its token count."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path

from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.receipts.store import Content
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.statements import Model

# A checkpoint's trained weights have this before their names.
WEIGHTS = "weights/"


def matched_steps(other: Run) -> int:
    """The GRPO steps that generate as many tokens as `other` did in training, at its rollouts' lengths."""
    other.refuse_pilot("matched")
    summary = other.seal.summary
    return math.ceil(other.config.steps * summary["tokens_training"].mean / summary["tokens_rollout"].mean)


def final_checkpoint(run: Run, seed: int) -> Path:
    slot = layout.update_slot(seed, run.config.steps)
    if (path := run.checkpoint(slot)) is None:
        raise Damaged(f"{slot}: the last step has no checkpoint")
    return path


def _copy_tensors(file: Path, prefix: str, path: Path) -> None:
    from rshd.stages.policy.train import weights

    found = weights.load(file).items()
    weights.save({name.removeprefix(prefix): tensor for name, tensor in found if name.startswith(prefix)}, path)


def check_parent(config: Config, model: Model | None, parent: Run) -> None:
    parent.refuse_pilot("a parent")
    bases = {one.sha256 if one else None for one in (model, parent.plan.model)}
    shapes = {
        (one.model.tuning, one.model.lora_rank, one.model.lora_alpha, one.precision == "float64")
        for one in (config, parent.config)
    }
    if len(bases) > 1 or len(shapes) > 1:
        raise Refused(f"parent: {parent.path} has another base model, tuning or adapter shape; use its model settings")
    seeds = parent.config.seeds
    if config.continues:
        if not parent.plan.rules.exact:
            raise Refused(
                f"continue: {parent.path} was trained in 0.1.0's arithmetic; use it as a parent without continue"
            )
        for key in ("problems_per_step", "optimizer.name"):
            if (theirs := attrgetter(key)(parent.config)) != attrgetter(key)(config):
                raise Refused(f"continue: {parent.path} has {key}={theirs}, which a continuation keeps")
    if (len(seeds) > 1 or config.continues) and not set(config.seeds) <= set(seeds):
        raise Refused(f"parent: {parent.path} has the seeds {list(seeds)}; choose among those")


def steps_before(config: Config, parent: Config | None) -> dict[str, int]:
    """The settings that say where a child takes up."""
    return {
        "steps_before": parent.steps_before + parent.steps if parent else 0,
        "optimizer_steps_before": parent.optimizer_steps_before + parent.steps if parent and config.continues else 0,
    }


def handed_down(config: Config, parent: Run) -> dict[str, tuple[Path, str]]:
    """For each of a child's inputs, the parent's file and the prefix of the tensors that are taken from it."""
    if not config.continues:
        # A seed goes on from the parent's seed of the same number, or from its only one.
        seeds = {seed: seed if seed in parent.config.seeds else parent.config.seeds[0] for seed in config.seeds}
        return {layout.parent_weights(seed): (final_checkpoint(parent, its), WEIGHTS) for seed, its in seeds.items()}
    listed = parent.plan_receipt.digests
    began = (name for name in (layout.ADAPTER, *map(layout.parent_weights, config.seeds)) if name in listed)
    ended = {layout.parent_checkpoint(seed): final_checkpoint(parent, seed) for seed in config.seeds}
    return {name: (path, "") for name, path in (ended | {name: parent.weights(name, listed) for name in began}).items()}


def inherited_files(config: Config, parent: Run) -> dict[str, Content]:
    return {name: partial(_copy_tensors, *taken) for name, taken in handed_down(config, parent).items()}


def sealed_as(seal_sha256: str, places: Iterable[Path]) -> Run | None:
    for place in places:
        with suppress(Refused, OSError):
            if (run := Run(place)).seal_sha256 == seal_sha256:
                return run
    return None


def ancestors(parent: Run, offered: Callable[[Run], Iterable[Path]]) -> list[Run]:
    """From the parent back, as far as each is found: among the places offered for it, or beside its child."""
    found = [parent]
    while seal_sha256 := (child := found[-1]).plan.parent:
        beside = child.path.parent / Path(child.config.parent or "").name
        if (earlier := sealed_as(seal_sha256, [*offered(child), beside])) is None:
            break
        found.append(earlier)
    return found
