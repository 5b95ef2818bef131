"""A known-answer test of the arithmetic, which chooses the fastest route that a device gets right."""

import hashlib
import logging
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from rshd.schemas.config import Precision
from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic import activations, elementary, products, route, softmax
from rshd.stages.policy.arithmetic.attention import AttentionSpec, quantize_heads
from rshd.stages.policy.arithmetic.noise import initial_uniform
from rshd.stages.policy.arithmetic.products import Quantized
from rshd.stages.policy.arithmetic.route import Route
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.packing import Segments

_log = logging.getLogger(__name__)

# The first digits of the SHA-256 of `_results`.
_ANSWERS = {"bfloat16": "f60b5fedd3b1e564", "float32": "fca7e7967cfb2a78", "float64": "85b8b809b98fd35a"}


def _draws(name: str, *shape: int) -> Tensor:
    return initial_uniform(0, name, shape) * 2 - 1


def _worst_case(rows: int, width: int, narrow: bool) -> tuple[Tensor, Tensor]:
    """Odd integers with norms just under the limit. Every other row of the second matrix undoes its first half in
    its second, so the partial sums are huge and the result is small enough for bfloat16 to show each bit."""
    level = int((2**12 if narrow else 2**26) * 0.99 / width**0.5)
    a, b = (((_draws(name, rows, width // 2) * 2).round().long() + level // 2 - 2) * 2 + 1 for name in "ab")
    signs = 1 - 2 * (torch.arange(rows)[:, None] % 2)
    b = torch.cat([b, b * signs], 1)
    b[:, -1] += 2
    return torch.cat([a, a], 1), b


def _products_are_exact(device: torch.device, narrow: bool) -> bool:
    """Through each kernel: matrices as they are and prepared, many rows and one, and batches of tiles."""
    for width, rounded in ((width, rounded) for width in (products.BLOCK, 256) for rounded in (True, False)):
        a, b = _worst_case(32, width, narrow)
        exact = (a @ b.T).double()
        expected = exact.float().bfloat16().double() if narrow and rounded else exact
        a, b = (one.to(device, torch.bfloat16 if narrow else torch.float64) for one in (a, b))
        ones = torch.ones(len(a), 1, dtype=torch.float64, device=device)
        with products.bfloat16_inside():
            found = [products.matmul(a.view(2, -1, width), b.T.expand(2, -1, -1), narrow, rounded).flatten(0, 1)]
        for second in ([Quantized(b, ones)], products.prepared([Quantized(b, ones)], narrow, rounded)):
            found += [products.product([Quantized(a[:rows], ones[:rows])], second, narrow, rounded) for rows in (1, 32)]
        if not all(torch.equal(one.double().cpu(), expected[: len(one)]) for one in found):
            return False
    return True


def _results(device: torch.device, dtype: torch.dtype, narrow: bool) -> Iterator[Tensor]:
    """Of every kind of operation, on values of very different sizes, on ties and on subnormal numbers."""
    sizes = elementary.power_of_two((_draws("sizes", 8, 1) * 12).round())
    x, dy = ((_draws(name, 8, 72) * sizes).to(device, dtype) for name in ("x", "dy"))
    ties = (x * 2).round() * 0.5
    yield from (x / dy, x * dy + x, ties.round(), elementary.sqrt(x.abs()), x * 2.0**-70 * 2.0**-65 * 2.0**100)
    yield from (elementary.total(x), elementary.sine(x.double()), elementary.log(x.abs().double()))
    for kind in activations.Activation:
        yield activations.activate_backward(kind, x, dy, narrow)
    yield activations.normalize_backward(x, dy[0], x.new_tensor([1 / 72]), 1e-6, True, dy)
    yield products.times(x, dy, narrow)
    found, keys = softmax.softmax(x, softmax.LogitSpec(30.0, 0.7, narrow)), torch.arange(8, device=device)
    tokens = softmax.choose(found, keys, keys)
    yield from (tokens, softmax.logprobs(found, tokens), softmax.logprob_gradient(found, tokens))
    attention = PackedAttention(Segments(*np.array([[0, 60], [60, 9], [0, 0], [0, 60]])), narrow, device)
    q, k, v = ((_draws(name, 69, 2 if name == "q" else 1, 8) * 3).to(device, dtype) for name in "qkv")
    for spec in (AttentionSpec(0.3), AttentionSpec(0.3, window=40, softcap=5.0)):
        forward = attention.forward(*quantize_heads(q, k, v, narrow), spec, training=True)
        yield from (*forward, *attention.backward(spec, (q, k, v, *forward), q))


def answer(device: torch.device, precision: Precision) -> str:
    """On the current route."""
    results = _results(device, torch.float64 if precision == "float64" else torch.float32, precision == "bfloat16")
    # Kernels may differ in the sign of a zero, which no later operation can tell.
    return hashlib.sha256(b"".join((one + 0).cpu().contiguous().numpy().data for one in results)).hexdigest()[:16]


def _routes(device: torch.device, precision: Precision) -> list[Route]:
    """From the fastest to the slowest."""
    if precision != "bfloat16":
        return [Route(torch.float64)]
    fast = (
        [Route(kernel=True), Route()] if device.type == "cuda" else [Route()] * products.onednn_serves(torch.bfloat16)
    )
    return [*fast, Route(torch.float32), Route(torch.float64)]


def _fault(device: torch.device, precision: Precision) -> str | None:
    try:
        if not _products_are_exact(device, precision == "bfloat16"):
            return "its matrix products round"
        return None if answer(device, precision) == _ANSWERS[precision] else "its results are not the known ones"
    except Exception as error:  # A route may need what this device or installation lacks, such as Triton.
        return f"{type(error).__name__}: {error}".partition("\n")[0]


@cache
@torch.no_grad()
def verified_route(device: torch.device, precision: Precision) -> Route:
    """Compiled code is not tested here. Each piece is held to eager torch when it first runs."""
    before = route.current
    try:
        for route.current in _routes(device, precision):
            if (fault := _fault(device, precision)) is None:
                return route.current
            _log.warning(f"{device} fails the arithmetic's known-answer test with {route.current}: {fault}")
    finally:
        route.current = before
    raise Refused(
        f"{device} does not give the known answers of the arithmetic in {precision} by any route ({fault}). "
        "Use another device, and load no library that flushes subnormal numbers to zero."
    )
