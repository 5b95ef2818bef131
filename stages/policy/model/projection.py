"""Linear layers that share an input, run as one product with their adapters merged in.

Shapes: N tokens, I inputs, O outputs, R the adapters' ranks together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.matmul import prepared, product, rounded


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].detach() if len(tensors) == 1 else torch.cat(list(tensors)).detach()


def _matrix(layer: Any) -> Tensor:
    """By output and input. GPT-2's `Conv1D` stores the transpose."""
    weight: Tensor = layer.weight
    return weight if isinstance(layer, nn.Linear) else weight.T


class Operands(NamedTuple):
    forward: Tensor
    bias: Tensor | None


class LoraLinear:
    """Frozen layers, each with a peft adapter or all without."""

    def __init__(self, layers: Sequence[Any]) -> None:
        adapters = [layer for layer in layers if hasattr(layer, "lora_A")]
        bases = [layer.base_layer for layer in adapters] or layers
        self.inputs, self.widths = _matrix(bases[0]).shape[1], [len(_matrix(base)) for base in bases]
        self._base_OI = _joined([_matrix(base) for base in bases]).contiguous()
        self._dtype = self._base_OI.dtype
        # Most models are published in bfloat16, so beside the merged copy half the bytes lose nothing.
        if adapters and torch.equal(narrow := self._base_OI.bfloat16(), self._base_OI):
            self._base_OI = narrow
        self._bias = None if bases[0].bias is None else _joined([base.bias for base in bases])
        self._downs: list[Tensor] = [layer.lora_A["default"].weight for layer in adapters]
        self._ups: list[Tensor] = [layer.lora_B["default"].weight for layer in adapters]
        self._scale = adapters[0].scaling["default"] if adapters else 0.0
        self.trained = self._downs + self._ups

    def derive(self) -> Operands:
        if not self.trained:
            return Operands(prepared(self._base_OI), self._bias)
        down_RI, up_OR = torch.cat(self._downs), torch.block_diag(*self._ups) * self._scale
        self._down_RI, self._up_OR = down_RI.to(self._dtype), up_OR.to(self._dtype)
        merged_OI = product(up_OR, down_RI.T).add_(self._base_OI)
        return Operands(prepared(rounded(merged_OI, self._dtype)), self._bias)

    def gradients(self, x_NI: Tensor, gradient_NO: Tensor) -> list[Tensor]:
        gradient_NI = product(gradient_NO, self._base_OI.to(self._dtype).T)
        if not self.trained:
            return [gradient_NI]
        gradient_NR = product(gradient_NO, self._up_OR.T)
        gradient_NI.addmm_(gradient_NR, self._down_RI)
        dtype, rank = self.trained[0].dtype, len(self._downs[0])
        downs = product(gradient_NR.T, x_NI.T).to(dtype).split(rank)
        ups_OR = (product(product(x_NI, self._down_RI).T, gradient_NO.T).to(dtype) * self._scale).T
        ups = [rows[:, at * rank : (at + 1) * rank] for at, rows in enumerate(ups_OR.split(self.widths))]
        return [gradient_NI, *downs, *ups]


class FullLinear:
    """Layers whose own weights are trained."""

    def __init__(self, layers: Sequence[Any], dtype: torch.dtype) -> None:
        self._layers, self._dtype = layers, dtype
        self.inputs, self.widths = _matrix(layers[0]).shape[1], [len(_matrix(layer)) for layer in layers]
        self._biases: list[Tensor] = [layer.bias for layer in layers if layer.bias is not None]
        self.trained: list[Tensor] = [layer.weight for layer in layers] + self._biases

    def derive(self) -> Operands:
        self._weight_OI = rounded(torch.cat([_matrix(layer) for layer in self._layers]), self._dtype)
        return Operands(prepared(self._weight_OI), _joined(self._biases).to(self._dtype) if self._biases else None)

    def gradients(self, x_NI: Tensor, gradient_NO: Tensor) -> list[Tensor]:
        dtype = self.trained[0].dtype
        parts = zip(self._layers, product(gradient_NO.T, x_NI.T).to(dtype).split(self.widths), strict=True)
        weights = [part if isinstance(layer, nn.Linear) else part.T for layer, part in parts]
        biases = gradient_NO.sum(0, dtype=dtype).split(self.widths) if self._biases else ()
        return [product(gradient_NO, self._weight_OI.T), *weights, *biases]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, projection: "Projection", x: Tensor, *trained: Tensor) -> Tensor:
        context.weights = projection.weights
        context.save_for_backward(x)
        return product(x, *projection.operands)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x,) = context.saved_tensors
        gradient_NI, *rest = context.weights.gradients(x.flatten(0, -2), gradient.flatten(0, -2).contiguous())
        return None, gradient_NI.view(x.shape), *rest


class Projection:
    operands: Operands

    def __init__(self, weights: LoraLinear | FullLinear, dtype: torch.dtype) -> None:
        self.weights, self._dtype = weights, dtype
        self.waiting: tuple[Tensor, ...] = ()
        """Outputs computed for layers that have not been called yet."""

    @torch.no_grad()
    def refresh(self) -> None:
        self.operands = self.weights.derive()

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype)
        if torch.is_grad_enabled():
            out: Tensor = _Product.apply(self, x, *self.weights.trained)  # type: ignore[no-untyped-call]
            return out
        return product(x, *self.operands)
