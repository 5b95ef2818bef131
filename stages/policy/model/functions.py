"""Some modules of transformers call an inexact or slow function directly. Their code is run with ours in its place."""

import inspect
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.activations import Activation
from rshd.stages.policy.arithmetic.elementary import total
from rshd.stages.policy.model.operators import Activate, Sigmoid, Workspace
from rshd.stages.policy.model.rotary import fused_rotation, query_scale

_ROTATE = "apply_rotary_pos_emb"
_REPLACED = {"sigmoid", "silu", "get_llama_4_attn_scale", _ROTATE}


class _Gate(Sigmoid):
    """A token's single gate is repeated over the model's width here, since autograd would sum over a broadcast."""

    def __init__(self, width: int, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._width = width

    def compute(self, x_NI: Tensor) -> Tensor:
        return super().compute(x_NI).repeat(1, self._width) if x_NI.shape[1] == 1 else super().compute(x_NI)

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        return super().differentiate(x_NI, total(dy_NO) if x_NI.shape[1] == 1 else dy_NO)


class Rebinder:
    def __init__(self, width: int, workspace: Workspace) -> None:
        ours = {"sigmoid": _Gate(width, workspace), "silu": Activate(Activation.SILU, workspace)}
        self._names = {
            "torch": SimpleNamespace(**vars(torch) | ours),
            "F": SimpleNamespace(**vars(nn.functional) | ours),
            "get_llama_4_attn_scale": query_scale,
        }
        # One class for all layers, so that one compilation serves them.
        self._classes = cache(self._rebound)

    def _rebound(self, kind: Any) -> Any:
        forward = inspect.unwrap(kind.forward)
        if _REPLACED.isdisjoint(forward.__code__.co_names):
            return kind
        # With `__name__`, the compiler would look the names up in the module that has it.
        names = {name: value for name, value in forward.__globals__.items() if name != "__name__"} | self._names
        if _ROTATE in names:
            names[_ROTATE] = fused_rotation(forward.__globals__[_ROTATE])
        rebound = FunctionType(forward.__code__, names, None, forward.__defaults__, forward.__closure__)
        return type(kind.__name__, (kind,), {"forward": rebound})

    def __call__(self, module: Any) -> None:
        module.__class__ = self._classes(module.__class__)
