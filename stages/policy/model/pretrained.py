"""The unmodified transformers or peft model, whose parameter names are the run's."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused


def base_model(folder: Path, dtype: torch.dtype) -> Any:
    logging.disable_progress_bar()
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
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


def stored_dtype(folder: Path) -> torch.dtype:
    """bfloat16 if that holds every stored weight, as for most published models, and otherwise float32."""
    kinds = set()
    for path in folder.glob("model*.safetensors"):
        # `base_model` says what is wrong with a file that does not open.
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
            kinds |= {file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds == {"BF16"} else torch.float32


def trainable_model(config: Config, folder: Path, dtype: torch.dtype, frozen: torch.dtype) -> Any:
    """In evaluation mode. What is trained requires gradients and is `dtype`; the rest is `frozen`."""
    if config.model.tuning == "full":
        return base_model(folder, dtype)
    from peft import LoraConfig, get_peft_model

    model = base_model(folder, frozen)
    adapters = LoraConfig(
        r=config.model.lora_rank,
        lora_alpha=config.model.lora_alpha,  # type: ignore[arg-type]
        target_modules="all-linear",
        fan_in_fan_out=model.config.model_type == "gpt2",
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        wrapped = get_peft_model(model, adapters).eval()
    for parameter in trained_parameters(wrapped).values():
        parameter.data = parameter.data.to(dtype)
    return wrapped


def trained_parameters(model: torch.nn.Module) -> dict[str, Tensor]:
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
