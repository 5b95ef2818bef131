"""Activation functions and norms, each with its backward pass. `dy` is the gradient of the result."""

from enum import StrEnum

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.elementary import LOG2E, exp2, inverse, length, polynomial, sigmoid, sqrt, total
from rshd.stages.policy.arithmetic.route import fused

# The tanh form of GELU is x * sigmoid(x * (_LINEAR + _CUBIC * x**2)).
_LINEAR, _CUBIC = 1.5957691216057308, 0.07135481627260025
_NORMAL_DENSITY_AT_0 = 0.3989422804014327
# Times exp(-a**2 / 2), this polynomial of 1 / (1 + a / 4) is the normal tail beyond a to 3e-8. A least-squares fit.
_TAIL = (0.0, 0.0982322236, 0.1173247502, 0.0065867953, 0.3149268236, -0.3015155109, 0.3601208047, -0.0956759163)


class Activation(StrEnum):
    SILU = "silu"
    GELU = "gelu"
    GELU_TANH = "gelu_tanh"
    RELU = "relu"


def _gate(kind: Activation, x: Tensor, narrow: bool) -> tuple[Tensor, Tensor]:
    """Each activation is x times a gate. This gives the gate and its derivative."""
    if kind is Activation.SILU:
        gate = sigmoid(x, narrow)
        return gate, gate * (1 - gate)
    if kind is Activation.GELU_TANH:
        square = x * x
        gate = sigmoid(x * (square * _CUBIC + _LINEAR), narrow)
        return gate, gate * (1 - gate) * (square * (3 * _CUBIC) + _LINEAR)
    if kind is Activation.GELU:
        bell = exp2(x * x * (-LOG2E / 2), narrow)
        tail = polynomial(inverse(x.abs() * 0.25 + 1), _TAIL) * bell
        return torch.where(x < 0, tail, 1 - tail), bell * _NORMAL_DENSITY_AT_0
    return (x > 0).to(x.dtype), torch.zeros_like(x)


@fused
def activate(kind: Activation, x: Tensor, narrow: bool) -> Tensor:
    return x * _gate(kind, x, narrow)[0]


@fused
def activate_backward(kind: Activation, x: Tensor, dy: Tensor, narrow: bool) -> Tensor:
    gate, derivative = _gate(kind, x, narrow)
    return dy * (x * derivative + gate)


@fused
def logistic(x: Tensor, narrow: bool) -> Tensor:
    return sigmoid(x, narrow)


@fused
def logistic_backward(x: Tensor, dy: Tensor, narrow: bool) -> Tensor:
    gate = sigmoid(x, narrow)
    return dy * (gate * (1 - gate))


def _normalized(x: Tensor, share: Tensor, epsilon: float, centred: bool) -> tuple[Tensor, Tensor]:
    x = x - total(x) * share if centred else x
    size = length(x)
    factor = inverse(sqrt(size * size * share + epsilon))
    return x * factor, factor


@fused
def normalize(x: Tensor, gain: Tensor, share: Tensor, epsilon: float, centred: bool) -> Tensor:
    """RMS norm, or if `centred` layer norm without its bias. `share` holds 1 over the width."""
    return _normalized(x, share, epsilon, centred)[0] * gain


@fused
def normalize_backward(x: Tensor, gain: Tensor, share: Tensor, epsilon: float, centred: bool, dy: Tensor) -> Tensor:
    y, factor = _normalized(x, share, epsilon, centred)
    dy = dy * gain
    dx = dy - y * (total(dy * y) * share)
    return (dx - total(dy) * share if centred else dx) * factor


@fused
def gain_gradient(x: Tensor, share: Tensor, epsilon: float, centred: bool, dy: Tensor) -> Tensor:
    return total((dy * _normalized(x, share, epsilon, centred)[0]).T)[:, 0]
