"""The gated feed-forward block as one operator, which never stores its widest values as floats.

Shapes: N tokens, M model width, H hidden width, G twice that.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.activations import Activation, activate, activate_backward
from rshd.stages.policy.arithmetic.products import Term, added
from rshd.stages.policy.arithmetic.route import fused_by_shape
from rshd.stages.policy.model.linear import Linear
from rshd.stages.policy.model.operators import Operator

# All that `down_proj(act_fn(gate_proj(x)) * up_proj(x))` names, in that order.
_NAMES = ("down_proj", "act_fn", "gate_proj", "up_proj")


def is_gated(module: Any) -> bool:
    if getattr(getattr(type(module).forward, "__code__", None), "co_names", None) != _NAMES:
        return False
    return all(one.bias is None for one in (module.gate_proj, module.up_proj, module.down_proj))


@fused_by_shape
def _gated(kind: Activation, both_NG: Sequence[Term], narrow: bool) -> Tensor:
    gate_NH, up_NH = added(both_NG).chunk(2, 1)
    return activate(kind, gate_NH, narrow) * up_NH


@fused_by_shape
def _gated_backward(kind: Activation, both_NG: Sequence[Term], dy: Sequence[Term], narrow: bool) -> Tensor:
    (gate_NH, up_NH), dy_NH = added(both_NG).chunk(2, 1), added(dy)
    gradients = activate_backward(kind, gate_NH, dy_NH * up_NH, narrow), dy_NH * activate(kind, gate_NH, narrow)
    return torch.cat(gradients, 1)


class Gated(Operator):
    def __init__(self, gate_up: Linear, kind: Activation, down: Linear) -> None:
        super().__init__()
        self.gate_up, self.down, self._kind, self._narrow = gate_up, down, kind, down.workspace.narrow

    def compute(self, x_NI: Tensor) -> Tensor:
        return self.down.compute(_gated(self._kind, self.gate_up.unscaled(x_NI), self._narrow))

    def compute_keeping(self, x_NI: Tensor) -> tuple[Tensor, Any]:
        both_NG, first = self.gate_up.unscaled_keeping(x_NI)
        y_NM, second = self.down.compute_keeping(_gated(self._kind, both_NG, self._narrow))
        return y_NM, (first, second, both_NG)

    def backward(self, kept: Any, dy_NO: Tensor) -> Tensor:
        first, second, both_NG = kept
        dy = self.down.unscaled_backward(second, dy_NO)
        return self.gate_up.backward(first, _gated_backward(self._kind, both_NG, dy, self._narrow))
