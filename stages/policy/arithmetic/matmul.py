"""Matrix products, and weights made ready for them."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from rshd.stages.policy.arithmetic.noise import splitmix

# Below this many weights, oneDNN's cost per call outweighs its speed.
_LARGE = 1 << 16
_TYPICAL_ROWS = 32


@cache
def _onednn_serves(dtype: torch.dtype) -> bool:
    """torch's default for float32 is MKL, which runs at under half of oneDNN's speed on AMD processors."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in (
        "AVX2",
        "AVX512",
    ):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _suits_onednn(matrix: Tensor) -> bool:
    return matrix.is_cpu and matrix.numel() >= _LARGE and _onednn_serves(matrix.dtype)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, without a gradient."""
    if _suits_onednn(weight):
        out: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return out
    return functional.linear(x, weight, bias)


def prepared(weight: Tensor) -> Tensor:
    """The weight in the layout that `product` reads fastest. It may be good for nothing else."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS) if _suits_onednn(weight) else weight


def rounded(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Cast a scratch matrix, which is overwritten.

    Most of what training adds to a weight is below half a bfloat16 step, so rounding to the nearest
    would give the base model back. A fixed dither rounds up in proportion to the remainder instead:
    the change survives on average, and a weight that bfloat16 holds exactly stays as it is.
    """
    if dtype != torch.bfloat16:
        return weight
    down, across = (_dither(axis, size, weight.device) for axis, size in enumerate(weight.shape))
    weight.view(torch.int32).add_(down[:, None] ^ across).bitwise_and_(-0x10000)
    return weight.to(dtype)


@cache
def _dither(axis: int, size: int, device: torch.device) -> Tensor:
    return (splitmix(torch.tensor(axis), torch.arange(size)) & 0xFFFF).to(device, torch.int32)
