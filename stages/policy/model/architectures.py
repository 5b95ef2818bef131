"""Which transformers models the engine serves, judged from `config.json` alone.

The engine replaces whatever mixes tokens, and applies the head itself. So each listed type is tested against the
unmodified model.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.activations import Activation


class Family(NamedTuple):
    """What a model's modules do not show. Strings are keys of its config."""

    activation: str = "hidden_act"
    offset: bool = False
    """A norm's gain is its weight plus 1."""
    softcap: str = ""
    divisor: str = ""
    """Of the logits."""
    logistic: bool = False
    """Experts are scored by a sigmoid, and not by a softmax."""


_PLAIN = "llama mistral ministral3 mixtral gpt_neox olmo2 olmo3 olmoe phi3 qwen2 qwen2_moe qwen3 qwen3_moe smollm3"
_GEMMA = Family("hidden_activation", softcap="final_logit_softcapping")
FAMILIES = {
    **dict.fromkeys(_PLAIN.split(), Family()),
    **dict.fromkeys(["gemma", "qwen3_5_text", "qwen3_5_moe_text"], Family(offset=True)),
    **dict.fromkeys(["gemma2", "gemma3_text"], _GEMMA._replace(offset=True)),
    **dict.fromkeys(["gemma4_text", "gemma4_unified_text"], _GEMMA),
    **dict.fromkeys(["granite", "granitemoe"], Family(divisor="logits_scaling")),
    **dict.fromkeys(["lfm2", "lfm2_moe"], Family(activation="", logistic=True)),
    "gpt2": Family("activation_function"),
}
# Of these the text model is served. The value is its type, where the config names none.
MULTIMODAL = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "gemma4_unified": "gemma4_unified_text",
    "mistral3": "mistral",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
}
SERVED = tuple(sorted(FAMILIES | MULTIMODAL))
_ROTARY = ("default", "linear", "llama3", "longrope", "proportional", "yarn")

_FEATURES = {
    "quantization_config": "quantised weights",
    "add_cross_attention": "cross-attention",
    "clip_qkv": "clipped queries, keys and values",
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


def activation_of(family: Family, config: Any) -> Activation:
    return _ACTIVATIONS[getattr(config, family.activation, "silu")]


def _unserved_rotary(rope: Any) -> list[str]:
    if not isinstance(rope, dict):
        return []
    named = [str(rope[key]) for key in ("rope_type", "type") if rope.get(key) not in (None, *_ROTARY)]
    return named + [name for inner in rope.values() for name in _unserved_rotary(inner)]


def _unserved_features(settings: Mapping[str, Any], family: Family) -> list[str]:
    found = [feature for key, feature in _FEATURES.items() if settings.get(key)]
    # Gemma 4's "vision" leaves text causal.
    if settings.get("use_bidirectional_attention") not in (None, False, "vision") or settings.get("is_causal") is False:
        found.append("bidirectional attention")
    for key in ("rope_scaling", "rope_parameters"):
        found += [f"{one} rotary positions" for one in _unserved_rotary(settings.get(key))]
    if (activation := settings.get(family.activation)) is not None and str(activation) not in _ACTIVATIONS:
        found.append(f"the activation {activation!r}")
    return found


def read_settings(folder: Path, name: str) -> dict[str, Any]:
    try:
        settings = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(f"model {name} has no readable config.json ({error}); give a transformers model") from error
    return settings if isinstance(settings, dict) else {}


def check_architecture(folder: Path, name: str) -> None:
    outer = text = read_settings(folder, name)
    kind = str(outer.get("model_type"))
    if kind in MULTIMODAL:
        text = outer["text_config"] if isinstance(outer.get("text_config"), dict) else {}
        kind = str(text.get("model_type", MULTIMODAL[kind]))
    found = [feature for one in (outer, text) for feature in _unserved_features(one, FAMILIES.get(kind, Family()))]
    if kind == "olmoe" and text.get("sliding_window"):
        found.append("a sliding window that only some of transformers' kernels apply")
    if kind not in FAMILIES:
        from rshd.stages.policy.model.inexact import unknown_operators

        found += unknown_operators(folder)
        reason = f"it uses {found[0]}, for which there is no exact form" if found else "it has not been tested"
        raise Refused(
            f"model {name} has the architecture {kind!r}, which is not served: {reason}. Use one of {', '.join(SERVED)}"
        )
    if found:
        raise Refused(f"model {name} ({kind}) uses {found[0]}, which cannot be served; use a model without")
