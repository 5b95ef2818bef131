"""The unmodified transformers or peft model, whose parameter names are the run's."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.utils import logging

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.stages.policy.model.architectures import MULTIMODAL, read_settings

_EXPERT_WEIGHTS = ["experts.gate_up_proj", "experts.down_proj"]
# One adapter serves an expert's gate and up matrices, so peft doubles its rank, under this very pattern.
DOUBLED = r".*\.gate_up_proj"


def base_model(folder: Path, dtype: torch.dtype) -> Any:
    """A multimodal model is loaded whole, so that it is saved again in the layout in which it was published."""
    logging.disable_progress_bar()
    multimodal = read_settings(folder, str(folder)).get("model_type") in MULTIMODAL
    try:
        loaded: Any = (AutoModelForImageTextToText if multimodal else AutoModelForCausalLM).from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise Refused(f"the weights in {folder} do not load ({error}); fetch the model again") from error
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise Refused(f"the weights in {folder} lack {missing[0]}; give a complete causal language model")
    return model


def text_body(model: Any) -> Any:
    """From token ids to the head's input."""
    return getattr(model.base_model, "language_model", model.base_model)


def is_experts(module: nn.Module) -> bool:
    return type(module).__name__.endswith("Experts")


def _adapter_targets(model: Any) -> dict[str, Any]:
    """The text model's linear layers and experts. Routers stay as they are."""
    body, modules = text_body(model), dict(model.named_modules())
    experts = any(map(is_experts, body.modules()))
    if body is model.base_model and not experts:
        return {"target_modules": "all-linear"}
    linear = {one for one in body.modules() if isinstance(one, nn.Linear)}
    names = [name for name, one in modules.items() if one in linear and ".router." not in name]
    return {"target_modules": names} | ({"target_parameters": _EXPERT_WEIGHTS} if experts else {})


def stored_dtype(folder: Path) -> torch.dtype:
    """bfloat16 if that holds every stored weight, as for most published models, and otherwise float32."""
    kinds = set()
    for path in folder.glob("model*.safetensors"):
        # `base_model` says what is wrong with a file that does not open.
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
            kinds |= {file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds == {"BF16"} else torch.float32


def compact(module: Any) -> Any:
    """Keep each frozen matrix in bfloat16 if that holds it. Qwen3.5 stores only a few vectors in float32."""
    for one in module.parameters():
        if one.dim() > 1 and one.dtype == torch.float32 and not one.requires_grad:
            narrowed = one.data.bfloat16()
            one.data = narrowed if torch.equal(narrowed.float(), one.data) else one.data
    return module


def trainable_model(config: Config, folder: Path, dtype: torch.dtype, frozen: torch.dtype) -> Any:
    """In evaluation mode. What is trained requires gradients and is `dtype`; the rest is `frozen`."""
    if config.model.tuning == "full":
        model = base_model(folder, dtype).requires_grad_(False)
        for part in (text_body(model), model.get_output_embeddings()):
            part.requires_grad_(True)
        return model
    from peft import LoraConfig, get_peft_model

    model = base_model(folder, frozen)
    rank, alpha, targets = config.model.lora_rank, config.model.lora_alpha, _adapter_targets(model)
    if "target_parameters" in targets:
        targets |= {"rank_pattern": {DOUBLED: 2 * rank}, "alpha_pattern": {DOUBLED: 2 * alpha}}
    adapters = LoraConfig(
        r=rank,
        lora_alpha=alpha,  # type: ignore[arg-type]
        fan_in_fan_out=model.config.model_type == "gpt2",
        task_type="CAUSAL_LM",
        **targets,
    )
    with torch.random.fork_rng(devices=[]):
        wrapped = get_peft_model(model, adapters).eval()
    for parameter in trained_parameters(wrapped).values():
        parameter.data = parameter.data.to(dtype)
    return wrapped


def trained_parameters(model: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def trained_model(
    config: Config, folder: Path, parameters: Mapping[str, Tensor], dtype: torch.dtype = torch.float32
) -> Any:
    """A `PeftModel` under LoRA, else a transformers model, on the CPU and holding these trained parameters."""
    model = trainable_model(config, folder, dtype, dtype)
    own = trained_parameters(model)
    for name in sorted(own.keys() | parameters.keys()):
        if name not in own or name not in parameters or own[name].shape != parameters[name].shape:
            raise Refused(f"the parameter {name} does not fit {folder}; give its own model")
        own[name].detach().copy_(parameters[name].detach())
    return model
