"""How much disk a run will need, worked out before it starts."""

import logging
import math
import shutil
from pathlib import Path

from safetensors import safe_open

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused

_log = logging.getLogger(__name__)

# An id, a log-prob and about four characters of text.
_BYTES_PER_TOKEN = 12
_NOT_TEXT = ("vision", "visual", "audio", "multi_modal_projector", "mtp.")
_NOT_ADAPTED = ("embed", "lm_head", "wte", "wpe", "router.", ".gate.")


def _adapter_width(name: str, shape: list[int]) -> int:
    """Values for each unit of rank. An expert's gate and up matrices share an adapter of twice the rank."""
    if len(shape) == 3 and not name.endswith(("conv.weight", "conv1d.weight")):
        return shape[0] * (shape[1] + shape[2]) * (2 if "gate_up" in name or "input_linear" in name else 1)
    if len(shape) != 2 or any(part in name for part in _NOT_ADAPTED):
        return 0
    return sum(shape) + (
        shape[0] if ".experts." in name and not name.endswith(("down_proj.weight", "w2.weight")) else 0
    )


def _trained_values(config: Config, folder: Path) -> int:
    shapes: dict[str, list[int]] = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "numpy") as file:
            shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    shapes = {name: shape for name, shape in shapes.items() if not any(part in name for part in _NOT_TEXT)}
    if config.model.tuning == "full":
        return sum(map(math.prod, shapes.values()))
    return config.model.lora_rank * sum(_adapter_width(name, shape) for name, shape in shapes.items())


def check_disk(config: Config, folder: Path, held_out: int, out: Path) -> None:
    """Checkpoints are certain to be written, so they decide. Records depend on how long responses are."""
    method, steps = config.method, range(config.steps + 1)
    copies = 3 if config.optimizer.name == "adamw" else 1
    kept = sum(map(config.keeps_checkpoint, steps[1:]))
    checkpoints = len(config.seeds) * kept * copies * 4 * _trained_values(config, folder)
    # A note's prompt holds the failed response, so it counts as one more sequence.
    per_rollout = 1 + len(method.round_numbers) * (method.replays + 1)
    sequences = config.steps * config.problems_per_step * method.group_size * per_rollout
    sequences += sum(map(config.evaluates, steps)) * held_out * config.evaluation.samples
    records = len(config.seeds) * sequences * config.sampling.max_tokens * _BYTES_PER_TOKEN
    free = shutil.disk_usage(next(parent for parent in out.resolve().parents if parent.exists())).free
    need = f"{checkpoints / 1e6:,.0f} MB of checkpoints and up to about {records / 1e6:,.0f} MB of records"
    if checkpoints > free:
        raise Refused(f"the run needs {need}, but {free / 1e6:,.0f} MB are free; raise checkpoint_every or make room")
    _log.info(f"Disk: {need}; {free / 1e6:,.0f} MB free.")
