"""Linear layers that share an input, run as one product with any adapters merged in.

Shapes: N tokens, I inputs, O outputs, R the adapters' ranks together.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.gradient_sum import Part
from rshd.stages.policy.arithmetic.products import Blocks, Term, added, prepared, product, quantize, terms, times
from rshd.stages.policy.model.operators import Operator, Workspace, add_bias_gradient


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor | None = None
    transposed: bool = False
    """GPT-2 stores a weight by input and output."""
    part: Part = ...

    @property
    def matrix_OI(self) -> Tensor:
        matrix = self.weight.detach()[self.part]
        return matrix.T if self.transposed else matrix


class Adapter(NamedTuple):
    """The matrices are these parts of two parameters."""

    down: Tensor
    up: Tensor
    down_part: Part = ...
    up_part: Part = ...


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

    def _terms(self, x: Blocks) -> list[Term]:
        return terms(x, self._rows, self.workspace.narrow, self.rounded)

    def _result(self, found: Sequence[Term]) -> Tensor:
        return added(found) if self._bias is None else added(found) + self._bias

    def unscaled(self, x_NI: Tensor) -> list[Term]:
        return self._terms(quantize(x_NI, self.workspace.narrow))

    def unscaled_keeping(self, x_NI: Tensor) -> tuple[list[Term], Any]:
        x = quantize(x_NI, self.workspace.narrow)
        kept = self.kept(x_NI, x) if self.trained else []
        return self._terms(x), kept

    def compute(self, x_NI: Tensor) -> Tensor:
        return self._result(self.unscaled(x_NI))

    def compute_keeping(self, x_NI: Tensor) -> tuple[Tensor, Any]:
        found, kept = self.unscaled_keeping(x_NI)
        return self._result(found), kept

    def kept(self, x_NI: Tensor, x: Blocks) -> Any:
        """What `add_gradients` needs of the input, in half its memory. `x` is `x_NI`, quantised."""
        return quantize(x_NI.T, self.workspace.narrow)

    def add_gradients(self, kept: Any, dy_NO: Tensor, dy: Blocks) -> None:
        """`dy` is `dy_NO`, quantised."""
        narrow = self.workspace.narrow
        parts_OI = product(quantize(dy_NO.T, narrow), kept, narrow).split(self.widths)
        for layer, part_OI, own_NO in zip(self.layers, parts_OI, dy_NO.split(self.widths, 1), strict=True):
            self.workspace.gradient.add(layer.weight, part_OI.T if layer.transposed else part_OI, layer.part)
            add_bias_gradient(self.workspace, layer.bias, own_NO)

    def input_gradient(self, dy: Blocks) -> list[Term]:
        narrow = self.workspace.narrow
        columns = self._columns or prepared(quantize(self.matrix().T, narrow), narrow)
        # Under full tuning, keeping them from one pack to the next would take 2 more bytes a parameter on every device.
        self._columns = [] if self.layers[0].weight.requires_grad else columns
        return terms(dy, columns, narrow)

    def unscaled_backward(self, kept: Any, dy_NO: Tensor) -> list[Term]:
        dy = quantize(dy_NO, self.workspace.narrow)
        if self.trained:
            self.add_gradients(kept, dy_NO, dy)
        return self.input_gradient(dy)

    def backward(self, kept: Any, dy_NO: Tensor) -> Tensor:
        return added(self.unscaled_backward(kept, dy_NO))


class LoraLinear(Linear):
    """Frozen layers, each with an adapter. Together the adapters are one, whose up matrix is block-diagonal."""

    def __init__(
        self, layers: Sequence[Layer], adapters: Sequence[Adapter], scale: float, workspace: Workspace
    ) -> None:
        super().__init__(layers, workspace)
        self._adapters, self._scale, self.trained = tuple(adapters), scale, True

    def _joined(self) -> tuple[Tensor, Tensor]:
        downs = [one.down.detach()[one.down_part] for one in self._adapters]
        ups = [one.up.detach()[one.up_part] for one in self._adapters]
        return torch.cat(downs), torch.block_diag(*ups) * self._scale

    def refresh(self, changed: bool) -> None:
        super().refresh(changed)
        if changed:
            down_RI, up_OR = self._joined()
            self._down_rows, self._up_columns = (quantize(one, self.workspace.narrow) for one in (down_RI, up_OR.T))

    def matrix(self) -> Tensor:
        """Rounding to integers comes after the sum, so a change far below one unit still survives on average."""
        down_RI, up_OR = self._joined()
        return super().matrix().add_(times(up_OR, down_RI.T, self.workspace.narrow))

    def kept(self, x_NI: Tensor, x: Blocks) -> Any:
        narrow = self.workspace.narrow
        return super().kept(x_NI, x), quantize(product(x, self._down_rows, narrow).T, narrow)

    def add_gradients(self, kept: Any, dy_NO: Tensor, dy: Blocks) -> None:
        narrow, rank = self.workspace.narrow, len(self._down_rows[0].scale) // len(self._adapters)
        inputs, reduced = kept
        ups_OR = product(quantize(dy_NO.T, narrow), reduced, narrow) * self._scale
        downs_RI = product(quantize(product(dy, self._up_columns, narrow).T, narrow), inputs, narrow)
        for number, (adapter, rows_OR) in enumerate(zip(self._adapters, ups_OR.split(self.widths), strict=True)):
            own = slice(number * rank, (number + 1) * rank)
            self.workspace.gradient.add(adapter.down, downs_RI[own], adapter.down_part)
            self.workspace.gradient.add(adapter.up, rows_OR[:, own], adapter.up_part)


def linear(modules: Sequence[Any], workspace: Workspace) -> Linear:
    """For layers of torch or transformers, each perhaps wrapped by peft."""
    bases = [getattr(module, "base_layer", module) for module in modules]
    layers = [Layer(base.weight, base.bias, not isinstance(base, nn.Linear)) for base in bases]
    if not hasattr(modules[0], "lora_A"):
        return Linear(layers, workspace)
    adapters = [Adapter(one.lora_A["default"].weight, one.lora_B["default"].weight) for one in modules]
    return LoraLinear(layers, adapters, modules[0].scaling["default"], workspace)
