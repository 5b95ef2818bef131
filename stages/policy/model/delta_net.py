"""Qwen3.5's layer of gated linear attention, around the delta rule.

Shapes: N tokens, H heads.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.activations import Activation
from rshd.stages.policy.arithmetic.elementary import LOG2E, exp2, log, sigmoid
from rshd.stages.policy.model.convolution import Convolution
from rshd.stages.policy.model.delta_rule import DeltaRule
from rshd.stages.policy.model.linear import linear
from rshd.stages.policy.model.network import Attend
from rshd.stages.policy.model.operators import Activate, Norm, Operator, Sigmoid, Workspace, add_bias_gradient

# transformers adds this to the squared length of a query or key.
_EPSILON = 1e-6


class _LogDecay(Operator):
    """-exp(log_rate) * softplus(x + bias), with a rate and a bias for each head."""

    def __init__(self, log_rate_H: Tensor, bias_H: Tensor, workspace: Workspace) -> None:
        super().__init__()
        self._weights, self._workspace = (log_rate_H, bias_H), workspace

    def _parts(self, x_NH: Tensor) -> tuple[Tensor, Tensor]:
        log_rate_H, bias_H = (one.detach().to(x_NH.dtype) for one in self._weights)
        return x_NH + bias_H, -exp2(log_rate_H * LOG2E, narrow=False)

    def compute(self, x_NI: Tensor) -> Tensor:
        x, rate = self._parts(x_NI)
        return (x.clamp_min(0) + log(exp2(x.abs() * -LOG2E, narrow=False).double() + 1).to(x.dtype)) * rate

    def differentiate(self, x_NI: Tensor, dy_NO: Tensor) -> Tensor:
        x, rate = self._parts(x_NI)
        dx = dy_NO * rate * sigmoid(x, narrow=False)
        add_bias_gradient(self._workspace, self._weights[0], dy_NO * self.compute(x_NI))
        add_bias_gradient(self._workspace, self._weights[1], dx)
        return dx


class GatedDeltaNet(nn.Module):
    def __init__(self, original: Any, activation: Activate, workspace: Workspace) -> None:
        super().__init__()
        self._key_width, self._value_width = original.head_k_dim, original.head_v_dim
        self._widths = [2 * original.key_dim, original.value_dim]
        self.in_proj = linear([getattr(original, f"in_proj_{name}") for name in ("qkv", "z", "b", "a")], workspace)
        self.convolution, self.activation = Convolution(original.conv1d, workspace), activation
        self.unit = Norm((None, None), _EPSILON / self._key_width, False, False, workspace)
        self.beta, self.log_decay = Sigmoid(workspace), _LogDecay(original.A_log, original.dt_bias, workspace)
        heads = original.num_k_heads, original.num_v_heads
        self.rule = DeltaRule(*heads, self._key_width, self._value_width, workspace.narrow)
        self.norm = Norm((original.norm.weight, None), original.norm.variance_epsilon, False, False, workspace)
        self.gate, self.out_proj = Activate(Activation.SILU, workspace), linear([original.out_proj], workspace)

    def forward(self, hidden_states: Tensor, *, attend: Attend, **unused: Any) -> Tensor:
        scale = 1 / math.sqrt(self._key_width)
        mixed, z, b, a = self.in_proj(hidden_states.squeeze(0)).split_with_sizes(self.in_proj.widths, 1)
        qk, v = self.activation(attend.recur(self.convolution, mixed)).split_with_sizes(self._widths, 1)
        qk = self.unit(qk.unflatten(1, (-1, self._key_width))).flatten(1) * scale
        y = attend.recur(self.rule, torch.cat([qk, v, self.beta(b), self.log_decay(a)], 1)) * scale
        out: Tensor = self.out_proj(self.norm(y.unflatten(1, (-1, self._value_width))).flatten(1) * self.gate(z))
        return out[None]
