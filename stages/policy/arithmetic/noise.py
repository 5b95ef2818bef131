"""The keyed noise and the two-level Gumbel-max choice. Both are part of the run format.

Shapes: N positions, V vocabulary, B blocks, W tokens in a block.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 256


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


class _Levels(NamedTuple):
    logits_NBW: Tensor
    blocks_NB: Tensor
    """Noisy scores."""
    noise_NW: Tensor
    """For the tokens of whichever block is taken: it is independent of the blocks' noise."""
    total_N: Tensor
    """The log of the softmax's denominator."""

    def inside(self, block_N: Tensor) -> Tensor:
        index = block_N[:, None, None].expand(-1, 1, self.logits_NBW.shape[2])
        return self.logits_NBW.gather(1, index)[:, 0]


def _levels(logits_NV: Tensor, keys_N: Tensor, positions_N: Tensor) -> _Levels:
    rows, vocabulary = logits_NV.shape
    width = min(BLOCK, vocabulary)
    if spare := -vocabulary % width:
        logits_NV = functional.pad(logits_NV, (0, spare), value=-math.inf)
    logits_NBW = logits_NV.view(rows, -1, width)
    # Draws 0 to 255 go to a block's tokens, and draw 256 + b to block b. A lone block needs none.
    draws = torch.arange(width + logits_NBW.shape[1], device=logits_NV.device)
    bits = splitmix(splitmix(keys_N, positions_N)[:, None], draws)
    noise = uniform(bits).log_().neg_().log_().neg_()
    mass_NB = logits_NBW.logsumexp(2)
    return _Levels(logits_NBW, mass_NB + noise[:, width:], noise[:, :width], mass_NB.logsumexp(1))


def choose(logits_NV: Tensor, keys_N: Tensor, positions_N: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens distributed exactly as the softmax, and their log-probabilities."""
    levels = _levels(logits_NV, keys_N, positions_N)
    block_N = levels.blocks_NB.argmax(1)
    inside_NW = levels.inside(block_N)
    offset_N = (inside_NW + levels.noise_NW).argmax(1)
    return block_N * BLOCK + offset_N, inside_NW.gather(1, offset_N[:, None])[:, 0] - levels.total_N


def _shortfall(scores: Tensor, claimed_N: Tensor) -> Tensor:
    return scores.amax(1) - scores.gather(1, claimed_N[:, None])[:, 0]


def _lead(scores: Tensor) -> Tensor:
    best, place = scores.max(1, keepdim=True)
    others = scores.masked_fill(torch.arange(scores.shape[1], device=scores.device) == place, -math.inf)
    return best[:, 0] - others.amax(1)


def judge(logits_NV: Tensor, keys_N: Tensor, positions_N: Tensor, tokens_N: Tensor) -> Tensor:
    """Three rows: log-probabilities, margins and gaps.

    A token is chosen only if it wins at both levels, so its margin is the larger of its two shortfalls.
    Logits that are each off by at most e move either shortfall by at most 2e.
    """
    levels = _levels(logits_NV, keys_N, positions_N)
    block_N, offset_N = tokens_N // BLOCK, tokens_N % BLOCK
    claimed_NW = levels.inside(block_N)
    best_NW = levels.inside(levels.blocks_NB.argmax(1))
    logprobs = claimed_NW.gather(1, offset_N[:, None])[:, 0] - levels.total_N
    margins = _shortfall(levels.blocks_NB, block_N).maximum(_shortfall(claimed_NW + levels.noise_NW, offset_N))
    gaps = _lead(levels.blocks_NB).minimum(_lead(best_NW + levels.noise_NW))
    return torch.stack([logprobs.double(), margins, gaps])
