"""All that a process needs in order to load the model that a plan names."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rshd.plan import base_model
from rshd.schemas.config import Config
from rshd.schemas.statements import Model

if TYPE_CHECKING:
    from rshd.stages.policy.train.shards import Peers
    from rshd.stages.policy.train.trainer import Trainer


@dataclass(frozen=True)
class PolicySpec:
    config: Config
    model: Model | None
    stop_ids: tuple[int, ...]
    folder: Path | None = None
    """Where the base model lies, if not where the config says."""


def build(spec: PolicySpec, peers: "Peers | None" = None) -> "Trainer":
    from rshd.stages.policy.load import load_policy
    from rshd.stages.policy.train.trainer import Trainer

    folder = base_model.planned(spec.config, spec.model, spec.folder)
    return Trainer(load_policy(spec.config, folder, spec.stop_ids), spec.config.optimizer, peers)
