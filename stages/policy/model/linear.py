"""Linear layers that share an input, run as one product with any adapters merged in.

Shapes: N tokens, I inputs, O outputs, R the adapters' ranks together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.products import Blocks, prepared, product, quantize, times
from rshd.stages.policy.model.operators import Operator, Workspace, add_bias_gradient


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor | None = None
    transposed: bool = False
    """GPT-2 stores a weight by input and output."""

    @property
    def matrix_OI(self) -> Tensor:
        return self.weight.detach().T if self.transposed else self.weight.detach()


class Adapter(NamedTuple):
    down_RI: Tensor
    up_OR: Tensor


class Linear(Operator):
    """Layers that are frozen, or whose own weights are trained."""

    rounded = True
    """Whether the forward pass rounds its sums to bfloat16, in that precision."""

    def __init__(self, layers: Sequence[Layer], workspace: Workspace) -> None:
        super().__init__()
        self.layers, self.workspace = tuple(layers), workspace
        self.inputs, self.widths = layers[0].matrix_OI.shape[1], [len(layer.matrix_OI) for layer in layers]
        self.trained = layers[0].weight.requires_grad
        self._rows: Blocks = []
        self._columns: Blocks = []

    def matrix(self) -> Tensor:
        return torch.cat([layer.matrix_OI for layer in self.layers]).to(self.workspace.dtype)

    def refresh(self, changed: bool) -> None:
        """Derive the operands of the forward pass. Those of the backward pass are made when it first needs them."""
        if self._rows and not (changed and self.trained):
            return
        narrow, biases = self.workspace.narrow, [one.bias.detach() for one in self.layers if one.bias is not None]
        self._rows, self._columns = [], []
        self._rows = prepared(quantize(self.matrix(), narrow), narrow, self.rounded)
        self._bias = torch.cat(biases) if biases else None

    def compute(self, x_NI: Tensor) -> Tensor:
        narrow = self.workspace.narrow
        y_NO = product(quantize(x_NI, narrow), self._rows, narrow, self.rounded)
        return y_NO if self._bias is None else y_NO + self._bias

    def input_gradient(self, dy: Blocks) -> Tensor:
        narrow = self.workspace.narrow
        self._columns = self._columns or prepared(quantize(self.matrix().T, narrow), narrow)
        return product(dy, self._columns, narrow)

    def add_gradients(self, x_NI: Tensor, dy_NO: Tensor, dy: Blocks) -> None:
        """`dy` is `dy_NO`, quantised."""
        parts_OI = times(dy_NO.T, x_NI.T, self.workspace.narrow).split(self.widths)
        for layer, part_OI, own_NO in zip(self.layers, parts_OI, dy_NO.split(self.widths, 1), strict=True):
            self.workspace.gradient.add(layer.weight, part_OI.T if layer.transposed else part_OI)
            add_bias_gradient(self.workspace, layer.bias, own_NO)

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        dy = quantize(dy_NO, self.workspace.narrow)
        if self.trained:
            self.add_gradients(x_NI, dy_NO, dy)
        return self.input_gradient(dy)


class LoraLinear(Linear):
    """Frozen layers, each with an adapter. Together the adapters are one, whose up matrix is block-diagonal."""

    def __init__(
        self, layers: Sequence[Layer], adapters: Sequence[Adapter], scale: float, workspace: Workspace
    ) -> None:
        super().__init__(layers, workspace)
        self._adapters, self._scale, self.trained = tuple(adapters), scale, True

    def _joined(self) -> Adapter:
        downs, ups = ([one.detach() for one in part] for part in zip(*self._adapters, strict=True))
        return Adapter(torch.cat(downs), torch.block_diag(*ups) * self._scale)

    def refresh(self, changed: bool) -> None:
        super().refresh(changed)
        if changed:
            down_RI, up_OR = self._joined()
            self._down_rows, self._up_columns = (quantize(one, self.workspace.narrow) for one in (down_RI, up_OR.T))

    def matrix(self) -> Tensor:
        """Rounding to integers comes after the sum, so a change far below one unit still survives on average."""
        down_RI, up_OR = self._joined()
        return super().matrix().add_(times(up_OR, down_RI.T, self.workspace.narrow))

    def add_gradients(self, x_NI: Tensor, dy_NO: Tensor, dy: Blocks) -> None:
        narrow, rank = self.workspace.narrow, len(self._adapters[0].down_RI)
        downs_RI = times(product(dy, self._up_columns, narrow).T, x_NI.T, narrow)
        ups_OR = times(dy_NO.T, product(quantize(x_NI, narrow), self._down_rows, narrow).T, narrow) * self._scale
        for number, (adapter, rows_OR) in enumerate(zip(self._adapters, ups_OR.split(self.widths), strict=True)):
            own = slice(number * rank, (number + 1) * rank)
            self.workspace.gradient.add(adapter.down_RI, downs_RI[own])
            self.workspace.gradient.add(adapter.up_OR, rows_OR[:, own])
