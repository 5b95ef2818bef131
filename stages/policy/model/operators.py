"""Modules that stand in for torch's, in exact arithmetic. Autograd only carries gradients from one to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from rshd.stages.policy.arithmetic import activations
from rshd.stages.policy.arithmetic.elementary import total
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.route import fused


@dataclass(frozen=True)
class Workspace:
    """What all operators of one network share."""

    dtype: torch.dtype
    narrow: bool
    gradient: GradientSum


def as_float32(power: float) -> float:
    """transformers takes roots with `**`, whose last bit is the C library's."""
    return float(torch.tensor(power, dtype=torch.float32))


@fused
def column_totals(x_NM: Tensor) -> Tensor:
    return total(x_NM.T)[:, 0]


def add_bias_gradient(workspace: Workspace, bias: Tensor | None, dy_NM: Tensor) -> None:
    if bias is not None and bias.requires_grad:
        workspace.gradient.add(bias, column_totals(dy_NM))


class Operator(nn.Module):
    """A function of rows, with a backward pass of its own."""

    def compute(self, x_NI: Tensor) -> Tensor:
        raise NotImplementedError

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor | None:
        """Returns the input's gradient, and adds those of trained parameters to the workspace's sum."""
        raise NotImplementedError

    def compute_keeping(self, x_NI: Tensor) -> tuple[Tensor, Any]:
        """The result, and a nest of the tensors that `backward` will need."""
        return self.compute(x_NI), x_NI

    def backward(self, kept: Any, dy_NO: Tensor) -> Tensor | None:
        return self.differentiate(kept, dy_NO)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        # The empty leaf draws the first operator of a pass into the graph, whose input needs no gradient.
        found: Tensor = (
            _Differentiable.apply(self, rows, torch.empty(0, requires_grad=True))  # type: ignore[no-untyped-call]
            if torch.is_grad_enabled()
            else self.compute(rows)
        )
        return found.view(*x.shape[:-1], -1)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: Operator, x: Tensor, leaf: Tensor) -> Tensor:
        context.operator = operator
        y, kept = operator.compute_keeping(x)
        tensors, context.nest = tree_flatten(kept)
        context.save_for_backward(*tensors)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[None, Tensor | None, None]:
        kept = tree_unflatten(context.saved_tensors, context.nest)
        return None, context.operator.backward(kept, dy.contiguous()), None


class Activate(Operator):
    def __init__(self, kind: activations.Activation, workspace: Workspace) -> None:
        super().__init__()
        self.kind, self._narrow = kind, workspace.narrow

    def compute(self, x_NI: Tensor) -> Tensor:
        return activations.activate(self.kind, x_NI, self._narrow)

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        return activations.activate_backward(self.kind, x_NI, dy_NO, self._narrow)


class Sigmoid(Operator):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._narrow = workspace.narrow

    def compute(self, x_NI: Tensor) -> Tensor:
        return activations.logistic(x_NI, self._narrow)

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        return activations.logistic_backward(x_NI, dy_NO, self._narrow)


class Norm(Operator):
    def __init__(
        self, affine: Sequence[Tensor | None], epsilon: float, centred: bool, offset: bool, workspace: Workspace
    ) -> None:
        """`affine` holds the weight and the bias, if any. With `offset`, the gain is the weight plus 1."""
        super().__init__()
        self._affine: Any = tuple(affine)
        self._epsilon, self._centred, self._offset, self._workspace = float(epsilon), centred, offset, workspace

    def _settings(self, x_NI: Tensor) -> tuple[Tensor, float, bool]:
        return x_NI.new_full((1,), 1 / x_NI.shape[1]), self._epsilon, self._centred

    def _gain(self, x_NI: Tensor) -> Tensor:
        if self._affine[0] is None:
            return x_NI.new_ones(x_NI.shape[1])
        weight: Tensor = self._affine[0].detach().to(self._workspace.dtype)
        return weight + 1 if self._offset else weight

    def compute(self, x_NI: Tensor) -> Tensor:
        y, bias = activations.normalize(x_NI, self._gain(x_NI), *self._settings(x_NI)), self._affine[1]
        return y if bias is None else y + bias

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        weight, bias = self._affine
        if weight is not None and weight.requires_grad:
            self._workspace.gradient.add(weight, activations.gain_gradient(x_NI, *self._settings(x_NI), dy_NO))
        add_bias_gradient(self._workspace, bias, dy_NO)
        return activations.normalize_backward(x_NI, self._gain(x_NI), *self._settings(x_NI), dy_NO)


class Embedding(Operator):
    def __init__(self, weight: Tensor, workspace: Workspace, scale: float = 1.0, padding: int | None = None) -> None:
        super().__init__()
        self._table, self._workspace, self._scale, self._padding = (weight,), workspace, scale, padding

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[..., None])

    def compute(self, x_NI: Tensor) -> Tensor:
        return self._table[0][x_NI[:, 0]].to(self._workspace.dtype) * self._scale

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> None:
        if self._table[0].requires_grad:
            # As in torch, the padding token's row is not trained by being an input.
            kept = dy_NO if self._padding is None else dy_NO.masked_fill(x_NI == self._padding, 0.0)
            self._workspace.gradient.add_rows(self._table[0], x_NI[:, 0], kept * self._scale)
