"""Swap a transformers model's layers for our operators. What is left between them only adds and multiplies."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rshd.stages.policy.arithmetic.activations import Activation
from rshd.stages.policy.model.linear import Adapter, Layer, Linear, LoraLinear
from rshd.stages.policy.model.operators import Activate, Embedding, Norm, Workspace
from rshd.stages.policy.model.rotary import Rotary

# Layers that every served model calls in this order, on one input.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


def _as_float32(power: float) -> float:
    """transformers takes roots with `**`, whose last bit is the C library's."""
    return float(torch.tensor(power, dtype=torch.float32))


def _is_linear(module: nn.Module) -> bool:
    return isinstance(getattr(module, "base_layer", module), nn.Linear | Conv1D)


def linear(modules: Sequence[Any], workspace: Workspace) -> Linear:
    bases = [getattr(module, "base_layer", module) for module in modules]
    layers = [Layer(base.weight, base.bias, isinstance(base, Conv1D)) for base in bases]
    if not hasattr(modules[0], "lora_A"):
        return Linear(layers, workspace)
    adapters = [Adapter(one.lora_A["default"].weight, one.lora_B["default"].weight) for one in modules]
    return LoraLinear(layers, adapters, modules[0].scaling["default"], workspace)


class _Part(nn.Module):
    """Stands in for one of several layers that run as one. The first to be called computes for all."""

    def __init__(self, whole: Linear, waiting: list[Tensor], first: bool) -> None:
        super().__init__()
        self.whole, self._waiting, self._first = whole, waiting, first

    def forward(self, x: Tensor) -> Tensor:
        if self._first:
            self._waiting[:] = self.whole(x).split_with_sizes(self.whole.widths, -1)
        return self._waiting.pop(0)


def _share_one_alias(first: nn.Module, second: nn.Module) -> None:
    """Both modules read one view of their common input, so its three gradients are added in a stated order."""
    alias: list[Tensor] = []

    def make(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        alias[:] = [inputs[0].view_as(inputs[0])]
        return alias[0]

    first.register_forward_pre_hook(make)
    second.register_forward_pre_hook(lambda *_: alias.pop())


def _operator(module: Any, activation: Activation, workspace: Workspace) -> nn.Module | None:
    kind = type(module)
    if _is_linear(module):
        return linear([module], workspace)
    if isinstance(module, nn.Embedding):
        scale = _as_float32(getattr(module, "scalar_embed_scale", 1.0))
        return Embedding(module.weight, workspace, scale, module.padding_idx)
    if isinstance(module, nn.LayerNorm):
        return Norm((module.weight, module.bias), module.eps, True, False, workspace)
    if kind.__name__.endswith("RMSNorm"):
        gemma = kind.__name__.startswith("Gemma")
        return Norm((module.weight, None), module.eps if gemma else module.variance_epsilon, False, gemma, workspace)
    if kind.__name__.endswith("RotaryEmbedding"):
        return Rotary(module, workspace.dtype)
    if kind.__module__.endswith(("transformers.activations", "torch.nn.modules.activation")):
        return Activate(activation, workspace)
    return None


def swap_layers(parent: Any, activation: Activation, workspace: Workspace) -> None:
    """Change a model in place. Its trained parameters stay the same tensors."""
    children = dict(parent.named_children())
    for names in _SIBLINGS:
        if all(name in children for name in names):
            whole, waiting = linear([children.pop(name) for name in names], workspace), list[Tensor]()
            for name in names:
                setattr(parent, name, _Part(whole, waiting, first=name == names[0]))
    for name, child in children.items():
        if (operator := _operator(child, activation, workspace)) is None:
            swap_layers(child, activation, workspace)
        else:
            setattr(parent, name, operator)
    if isinstance(getattr(parent, "scaling", None), float):
        parent.scaling = _as_float32(parent.scaling)
    if getattr(parent, "use_parallel_residual", False):
        _share_one_alias(parent.input_layernorm, parent.post_attention_layernorm)
