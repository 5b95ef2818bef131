"""Matrix products, on the vendors' own kernels.

Each row is scaled until its L2 norm is just under 2**12, and rounded to integers. By Cauchy-Schwarz no partial sum
of a dot product then reaches 2**24, so a float32 accumulator holds each exactly, in any order. In the wider
precisions the norm is under 2**26 and the accumulator is float64.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.elementary import TINY, inverse, length

# Longer rows are cut into blocks, since more integers under one norm are coarser.
BLOCK = 2048
# Of the limit on a norm. The rest is for rounding to integers, and for rounding those to bfloat16.
_USED = 253 / 256
# Below this many weights, oneDNN's cost per call outweighs its speed.
_LARGE = 1 << 16
_TYPICAL_ROWS = 32
# For stacks of matrices with at most this many rows, calling a kernel costs more than its work.
FEW_ROWS = 8


class Quantized(NamedTuple):
    """Rows that stand for `integers * scale`."""

    integers: Tensor
    scale: Tensor


class _Packed(Quantized):
    """The integers are in oneDNN's own layout."""


Blocks = list[Quantized]


class Term(NamedTuple):
    """One block's part in a product."""

    sums: Tensor
    row_scale: Tensor
    column_scale: Tensor


def integers(x: Tensor, narrow: bool) -> Tensor:
    return x.round().bfloat16() if narrow else x.round()


@route.fused
def by_length(x: Tensor, narrow: bool) -> tuple[Tensor, Tensor]:
    scale = length(x).clamp_min(TINY) * (1 / (_USED * 2 ** (12 if narrow else 26)))
    return integers(x * route.once(inverse(scale)), narrow), scale


def quantize(x: Tensor, narrow: bool) -> Blocks:
    count = -(-x.shape[-1] // BLOCK)
    parts = x.split(-(-x.shape[-1] // count), -1) if count > 1 else [x]
    return [Quantized(*by_length(part, narrow)) for part in parts]


def carried(x: Tensor, narrow: bool, rounded: bool) -> Tensor:
    """Integers in the type that a kernel is to multiply. A bfloat16 kernel rounds its sums to bfloat16."""
    if not narrow:
        return x.double()
    return x.to(route.current.carrier if rounded else torch.promote_types(route.current.carrier, torch.float32))


def _onednn_linear(a: Tensor, b: Tensor) -> Tensor:
    sums: Tensor = torch.ops.mkldnn._linear_pointwise.default(a, b, None, "none", [], "")
    return sums


# Products are operators that the compiler cannot see into. It would turn those of a single row into loops that round
# each term, and it does not take oneDNN's layout.
_library = torch.library.Library("rshd", "FRAGMENT")
_library.define("matmul(Tensor a, Tensor b) -> Tensor")
_library.impl("matmul", lambda a, b: (a @ b).contiguous(), "CompositeExplicitAutograd")
_library.impl("matmul", lambda a, b: a.new_empty(*a.shape[:-1], b.shape[-1]), "Meta")
_library.define("onednn_linear(Tensor a, Tensor b) -> Tensor")
_library.impl("onednn_linear", _onednn_linear, "CompositeExplicitAutograd")
_library.impl("onednn_linear", lambda a, b: a.new_empty(a.shape[0], b.shape[0]), "Meta")


def _few(rows: int) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(rows <= FEW_ROWS)


def matmul(a: Tensor, b: Tensor, narrow: bool, rounded: bool) -> Tensor:
    """The exact `a @ b` of integers, or with `rounded` in the narrow precision its nearest bfloat16."""
    if torch.compiler.is_compiling() and narrow and a.dim() > 2 and _few(a.shape[-2]):
        # One loop for all rows, which the compiler joins with whatever fetches `b`. Each partial sum is a float32.
        # It takes vectors along the axis in which most operands are contiguous, which must be that of `b`.
        rows = (route.once(a.float().mT.contiguous()).mT if b.stride(-1) == 1 else route.once(a.float())).unbind(-2)
        sums: Tensor = torch.stack([(row[..., None] * b.float()).sum(-2) for row in rows], -2)
        return sums.bfloat16() if rounded else sums
    multiply = torch.ops.rshd.matmul if torch.compiler.is_compiling() else torch.matmul
    sums = multiply(carried(a, narrow, rounded), carried(b, narrow, rounded))
    return sums.bfloat16() if narrow and rounded else sums


@cache
def onednn_serves(dtype: torch.dtype) -> bool:
    """torch's default for float32 is MKL, which runs at under half of oneDNN's speed on AMD processors."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def bfloat16_inside() -> Iterator[None]:
    """Let oneDNN multiply float32 matrices as bfloat16. That is twice as fast, and loses no bit of our integers."""
    kernels = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = kernels.fp32_precision
    kernels.fp32_precision = "bf16" if route.current.carrier == torch.bfloat16 else before
    try:
        yield
    finally:
        kernels.fp32_precision = before


def prepared(weight: Blocks, narrow: bool, rounded: bool = True) -> Blocks:
    """A second operand of `product` that serves many calls, in the layout that its kernel reads fastest."""
    blocks = []
    for matrix, scale in weight:
        matrix = carried(matrix, narrow, rounded or matrix.is_cuda).contiguous()
        if opaque := matrix.is_cpu and matrix.numel() >= _LARGE and onednn_serves(matrix.dtype):
            matrix = torch.ops.mkldnn._reorder_linear_weight(matrix, _TYPICAL_ROWS)
        blocks.append((_Packed if opaque else Quantized)(matrix, scale))
    return blocks


def _sums(left: Quantized, right: Quantized, narrow: bool, rounded: bool) -> Tensor:
    a, b = left.integers, right.integers
    if b.is_cuda and narrow and not rounded and route.current.carrier == torch.bfloat16:
        return torch.mm(a, b.T, out_dtype=torch.float32)
    if not isinstance(right, _Packed):
        return matmul(a, b.T, narrow, rounded)
    sums = (torch.ops.rshd.onednn_linear if torch.compiler.is_compiling() else _onednn_linear)(a.to(b.dtype), b)
    return sums.bfloat16() if rounded else sums


def terms(a: Blocks, b: Blocks, narrow: bool, rounded: bool = True) -> list[Term]:
    """`a @ b.T`, block by block and not yet scaled."""
    pairs = zip(a, b, strict=True)
    return [Term(_sums(left, right, narrow, rounded), left.scale, right.scale) for left, right in pairs]


@route.fused
def _scaled(sums: Tensor, row_scale: Tensor, column_scale: Tensor, earlier: Tensor | None) -> Tensor:
    part = sums.to(row_scale.dtype) * row_scale * column_scale.T
    return part if earlier is None else earlier + part


def added(blocks: Sequence[Term]) -> Tensor:
    """In order."""
    out = _scaled(*blocks[0], None)
    for term in blocks[1:]:
        out = _scaled(*term, out)
    return out


def product(a: Blocks, b: Blocks, narrow: bool, rounded: bool = True) -> Tensor:
    return added(terms(a, b, narrow, rounded))


def times(a: Tensor, b: Tensor, narrow: bool) -> Tensor:
    """`a @ b.T`, of matrices that are not yet quantised."""
    return product(quantize(a, narrow), quantize(b, narrow), narrow)
