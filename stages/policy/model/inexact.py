"""Find the operator by which a model would leave the exact arithmetic."""

import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForCausalLM

from rshd.schemas.errors import Refused

# All that a model's own code may do to floats, apart from taking views.
_EXACT = {"add", "sub", "mul", "neg", "cat", "clone", "_to_copy", "_unsafe_view"}
_KNOWN = ("Linear", "Conv1D", "Embedding", "LayerNorm", "RMSNorm")


def unknown_operators(folder: Path) -> list[str]:
    """The modules that hold weights and are of no common kind, from the config alone."""
    with suppress(Exception), torch.device("meta"):  # This only explains a refusal, so any failure is no answer.
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        model: nn.Module = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        names = (type(one).__name__ for one in model.modules() if list(one.parameters(recurse=False)))
        return [f"the operator {name}" for name in names if not name.endswith(_KNOWN)]
    return []


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__package__"))


def _caller() -> FrameType:
    """The innermost code that is neither torch's nor this file's."""
    frame = sys._getframe(1)
    while frame.f_back and (frame.f_globals is globals() or _package(frame).startswith("torch")):
        frame = frame.f_back
    return frame


class OnlyExact(TorchDispatchMode):
    """Refuses a model whose own code computes more than sums and products of two values, as a new version may."""

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result, name = operator(*arguments, **(options or {})), operator.overloadpacket.__name__.removesuffix("_")
        if operator.is_view or (name in _EXACT and "alpha" not in (options or {})):
            return result
        caller = _caller()
        if not _package(caller).startswith("rshd.") and any(
            isinstance(one, Tensor) and one.is_floating_point() for one in tree_leaves(result)
        ):
            raise Refused(
                f"the model uses the operator {name} in {caller.f_code.co_qualname}, for which there is no exact "
                "form. Use another model, or another version of transformers."
            )
        return result
