"""Keyed random numbers, the same on every machine and in every version of torch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.elementary import log, sine, sqrt
from rshd.stages.streams import Stream


def signed(value: int) -> int:
    """The int64 with the same 64 bits: torch has no unsigned arithmetic, and wrapping makes it the same."""
    return value - (1 << 64) if value >> 63 else value


def _shifted(bits: Tensor, by: int) -> Tensor:
    return (bits >> by).bitwise_and_((1 << (64 - by)) - 1)


def splitmix(seeds: Tensor, counters: Tensor) -> Tensor:
    """Output number `counter`, from 0, of the SplitMix64 generator started at `seed`."""
    bits = seeds + (counters + 1) * signed(0x9E3779B97F4A7C15)
    bits.bitwise_xor_(_shifted(bits, 30)).mul_(signed(0xBF58476D1CE4E5B9))
    bits.bitwise_xor_(_shifted(bits, 27)).mul_(signed(0x94D049BB133111EB))
    return bits.bitwise_xor_(_shifted(bits, 31))


def uniform(bits: Tensor) -> Tensor:
    """The top 52 bits as a float64 strictly between 0 and 1. Nothing is rounded."""
    return _shifted(bits, 12).double().add_(0.5).mul_(2.0**-52)


def initial_uniform(seed: int, name: str, shape: Sequence[int]) -> Tensor:
    """Draws in (0, 1) for a parameter, in row-major order."""
    key = torch.tensor(signed(Stream(f"rshd/{seed}/init/{name}").key))
    return uniform(splitmix(key, torch.arange(math.prod(shape)))).view(*shape)


def initial_normal(seed: int, name: str, shape: Sequence[int]) -> Tensor:
    """Standard normal draws, by Box and Muller's method from two uniform ones each."""
    first, second = initial_uniform(seed, name, (*shape, 2)).unbind(-1)
    return sqrt(log(first).abs() * 2) * sine(second)
