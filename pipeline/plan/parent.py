"""What a new run takes from a sealed one: its final weights, or its token count."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.receipts.store import Content
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.statements import Model


def matched_steps(other: Run) -> int:
    """The GRPO steps that generate as many tokens as `other` did in training, at its rollouts' lengths."""
    summary = other.seal.summary
    return math.ceil(other.config.steps * summary["tokens_training"].mean / summary["tokens_rollout"].mean)


def final_checkpoint(run: Run, seed: int) -> Path:
    slot = layout.update_slot(seed, run.config.steps)
    if (path := run.checkpoint(slot)) is None:
        raise Damaged(f"{slot}: the last step has no checkpoint")
    return path


def _copy_weights(checkpoint: Path, path: Path) -> None:
    from rshd.stages.policy.train import weights
    from rshd.stages.policy.train.trainer import trained_weights

    weights.save(trained_weights(weights.load(checkpoint)), path)


def check_parent(config: Config, model: Model | None, parent: Run) -> None:
    bases = {one.sha256 if one else None for one in (model, parent.plan.model)}
    shapes = {
        (one.model.tuning, one.model.lora_rank, one.model.lora_alpha, one.precision == "float64")
        for one in (config, parent.config)
    }
    if len(bases) > 1 or len(shapes) > 1:
        raise Refused(f"parent: {parent.path} has another base model, tuning or adapter shape; use its model settings")
    seeds = parent.config.seeds
    if len(seeds) > 1 and not set(config.seeds) <= set(seeds):
        raise Refused(f"parent: {parent.path} has the seeds {list(seeds)}; choose among those")


def handed_down(parent: Run, seed: int) -> Path:
    """A seed goes on from the parent's seed of the same number, or from its only one."""
    return final_checkpoint(parent, seed if seed in parent.config.seeds else parent.config.seeds[0])


def inherited_files(config: Config, parent: Run) -> dict[str, Content]:
    return {layout.parent_weights(seed): partial(_copy_weights, handed_down(parent, seed)) for seed in config.seeds}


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
