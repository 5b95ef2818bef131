"""Which transformers models the engine serves, judged from `config.json` alone.

The engine replaces attention and applies the head itself. That is right only where nothing else mixes
tokens and the head is known, so each listed type is tested against the unmodified model.
"""

import json
from pathlib import Path
from typing import Any

from rshd.schemas.errors import Refused

SERVED = (
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "granite",
    "llama",
    "mistral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
)

_FEATURES = {
    "quantization_config": "quantised weights",
    "add_cross_attention": "cross-attention",
    "use_bidirectional_attention": "bidirectional attention",
}


def _rescales_by_length(rope: Any) -> bool:
    if isinstance(rope, dict):
        return any(map(_rescales_by_length, rope.values()))
    return rope in ("dynamic", "longrope", "su")


def check_architecture(folder: Path, name: str) -> None:
    try:
        settings = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(f"model {name} has no readable config.json ({error}); give a transformers model") from error
    kind = settings.get("model_type") if isinstance(settings, dict) else None
    if kind not in SERVED:
        raise Refused(
            f"model {name} has the architecture {kind!r}, which is not served; use one of {', '.join(SERVED)}"
        )
    found = [feature for key, feature in _FEATURES.items() if settings.get(key)]
    if any(_rescales_by_length(settings.get(key)) for key in ("rope_scaling", "rope_parameters")):
        found.append("rotary positions that change with the longest sequence of a batch")
    if found:
        raise Refused(f"model {name} ({kind}) uses {found[0]}, which cannot be served; use a model without")
