"""A peft LoRA adapter as the start of training."""

import json
import math
from pathlib import Path
from typing import Any

from rshd.plan import settings
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused

_WEIGHTS = "adapter_model.safetensors"
# Each changes what the adapter computes, or trains more than pairs of low-rank matrices.
_UNSERVED = ("use_dora", "rank_pattern", "alpha_pattern", "modules_to_save", "lora_bias", "alora_invocation_tokens")


def shape(folder: Path) -> dict[str, Any]:
    """The adapter's `model` settings."""
    file = folder / "adapter_config.json"
    try:
        found = json.loads(settings.read_text(file))
        kind, rank, alpha = found["peft_type"], int(found["r"]), float(found["lora_alpha"])
    except (KeyError, TypeError, ValueError):
        raise Refused(f"model.adapter: {file} does not describe a LoRA adapter") from None
    from rshd.stages.policy.model.pretrained import DOUBLED

    usual = {"rank_pattern": {DOUBLED: 2 * rank}, "alpha_pattern": {DOUBLED: 2 * alpha}}
    if unserved := [key for key in _UNSERVED if found.get(key) and found[key] != usual.get(key)] + [kind] * (
        kind != "LORA"
    ):
        raise Refused(f"model.adapter: {folder} uses {unserved[0]}; merge it into its base model and train that")
    return {"lora_rank": rank, "lora_alpha": alpha * math.sqrt(rank) if found.get("use_rslora") else alpha}


def tensors(config: Config, base: Path) -> bytes:
    """A safetensors file, under the run's names and in its type. Layers that the adapter leaves out start at zero."""
    import safetensors.torch
    import torch

    from rshd.stages.policy.model import pretrained
    from rshd.stages.policy.train import weights

    file = Path(config.model.adapter or "").expanduser() / _WEIGHTS
    if not file.is_file():
        raise Refused(f"model.adapter: there is no {file}; save the adapter as safetensors")
    dtype = torch.float64 if config.precision == "float64" else torch.float32
    own = pretrained.trained_parameters(pretrained.trainable_model(config, base, dtype, pretrained.stored_dtype(base)))
    names, found = {name.replace(".default.", "."): name for name in own}, weights.load(file)
    for name, tensor in found.items():
        if name not in names or tensor.shape != own[names[name]].shape or not tensor.isfinite().all():
            raise Refused(
                f"model.adapter: {name} fits no adapted layer of this model; merge the adapter and train that"
            )
    return safetensors.torch.save({names[name]: tensor.to(dtype) for name, tensor in found.items()})
