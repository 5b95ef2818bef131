"""Which transformers models the engine serves, judged from `config.json` alone.

The engine replaces attention and applies the head itself. That is right only where nothing else mixes
tokens and the head is known, so each listed type is tested against the unmodified model.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.activations import Activation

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
_ROTARY = ("default", "linear", "llama3", "yarn")

_FEATURES = {
    "quantization_config": "quantised weights",
    "add_cross_attention": "cross-attention",
    "use_bidirectional_attention": "bidirectional attention",
}


_ACTIVATIONS = {
    "silu": Activation.SILU,
    "swish": Activation.SILU,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELU_TANH,
    "gelu_fast": Activation.GELU_TANH,
    "gelu_pytorch_tanh": Activation.GELU_TANH,
    "relu": Activation.RELU,
}


def _activation_name(settings: Mapping[str, Any]) -> Any:
    keys = {"gpt2": "activation_function", "gemma2": "hidden_activation", "gemma3_text": "hidden_activation"}
    return settings.get(keys.get(settings["model_type"], "hidden_act"))


def activation_of(settings: Mapping[str, Any]) -> Activation:
    return _ACTIVATIONS[_activation_name(settings)]


def _unserved_rotary(rope: Any) -> list[str]:
    if not isinstance(rope, dict):
        return []
    named = [str(rope[key]) for key in ("rope_type", "type") if rope.get(key) not in (None, *_ROTARY)]
    return named + [name for inner in rope.values() for name in _unserved_rotary(inner)]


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
    for key in ("rope_scaling", "rope_parameters"):
        found += [f"{one} rotary positions" for one in _unserved_rotary(settings.get(key))]
    if (activation := _activation_name(settings)) is not None and str(activation) not in _ACTIVATIONS:
        found.append(f"the activation {activation!r}")
    if found:
        raise Refused(f"model {name} ({kind}) uses {found[0]}, which cannot be served; use a model without")
