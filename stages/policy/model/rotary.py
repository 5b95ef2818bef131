"""Rotary positions. transformers takes powers and sines from libraries that differ between machines."""

from collections.abc import Callable, Mapping
from typing import Any

import mpmath
import torch
from torch import Tensor, nn

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.elementary import TAU, log, sine
from rshd.stages.policy.arithmetic.route import fused
from rshd.stages.policy.model.operators import as_float32

# Enough digits for each result to round to the float that is nearest the true value.
_DIGITS = 40


def _clipped(share: Any) -> Any:
    return min(max(share, 0), 1)


def _yarn_ramp(settings: Mapping[str, Any], pairs: int) -> list[Any]:
    def pair_with(turns: float) -> Any:
        return pairs * mpmath.log(settings["original_max_position_embeddings"] / (2 * mpmath.pi * turns), base)

    base = settings["rope_theta"]
    low, high = pair_with(settings.get("beta_fast") or 32), pair_with(settings.get("beta_slow") or 1)
    if settings.get("truncate", True):
        low, high = mpmath.floor(low), mpmath.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    return [_clipped((pair - low) / (high - low or 0.001)) for pair in range(pairs)]


def frequencies(settings: Mapping[str, Any], pairs: int, context: int, long: bool = False) -> list[float]:
    """Radians per position, for each pair of channels. Most scalings slow a share of each down by one factor."""
    with mpmath.workdps(_DIGITS):
        plain = [mpmath.mpf(settings["rope_theta"]) ** (mpmath.mpf(-pair) / pairs) for pair in range(pairs)]
        original = settings.get("original_max_position_embeddings", context)
        match settings["rope_type"]:
            case "longrope":
                factors = settings["long_factor" if long else "short_factor"]
                return [float(one / factor) for one, factor in zip(plain, factors, strict=True)]
            case "proportional":
                turning = int(settings.get("partial_rotary_factor", 1.0) * pairs)
                return [float(one / settings.get("factor", 1)) for one in plain[:turning]] + [0.0] * (pairs - turning)
            case "linear":
                slowed = [1] * pairs
            case "llama3":
                low, high = settings["low_freq_factor"], settings["high_freq_factor"]
                slowed = [_clipped((high - original * one / (2 * mpmath.pi)) / (high - low)) for one in plain]
            case "yarn":
                slowed = _yarn_ramp(settings, pairs)
            case _:
                slowed = [0] * pairs
        factor = settings.get("factor") or mpmath.mpf(context) / original
        return [float(one * (1 - share) + one * share / factor) for one, share in zip(plain, slowed, strict=True)]


def query_scale(positions_BN: Tensor, beta: float, context: int) -> Tensor:
    """Ministral 3 makes queries longer with each multiple of its original context."""
    return (log((positions_BN // context + 1).double()) * beta + 1).float()[:, None, :, None]


class _Rotation(torch.autograd.Function):
    """The gradient is turned back by the same angles. That takes the products and sums that autograd would."""

    @staticmethod
    def forward(context: Any, turn: Callable[..., Any], q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        context.turn = turn
        context.save_for_backward(cos, sin)
        return turn(q, k, cos, sin)

    @staticmethod
    def backward(context: Any, dq: Tensor, dk: Tensor) -> tuple[Tensor | None, ...]:
        cos, sin = context.saved_tensors
        return None, *context.turn(dq, dk, cos, -sin), None, None


def fused_rotation(theirs: Callable[..., Any]) -> Callable[..., Any]:
    """A model's own function that turns queries and keys, as one compiled piece in each direction."""
    turn = fused(lambda q, k, cos, sin: theirs(q, k, cos, sin))

    def rotate(*arguments: Tensor, **options: Any) -> Any:
        if options or len(arguments) != 4 or torch.compiler.is_compiling():
            return theirs(*arguments, **options)
        return _Rotation.apply(turn, *arguments)  # type: ignore[no-untyped-call]

    return rotate


class Rotary(nn.Module):
    """Stands in for a transformers rotary embedding, which has one table or one for each type of layer."""

    def __init__(self, original: Any, dtype: torch.dtype) -> None:
        super().__init__()
        config, self._dtype = original.config, dtype
        self._tables: dict[str | None, tuple[Tensor, float]] = {}
        self._long: dict[str | None, tuple[Tensor, int]] = {}
        self.reach_N = torch.empty(0)
        """Set before each pass: the length that each token's sequence may come to."""
        for kind in getattr(original, "layer_types", [None]):
            theirs, amplitude = (
                getattr(original, f"{kind}_{x}" if kind else x) for x in ("inv_freq", "attention_scaling")
            )
            settings = config.rope_parameters[kind] if kind else config.rope_parameters
            ours = torch.tensor(frequencies(settings, len(theirs), config.max_position_embeddings), dtype=torch.float32)
            if not torch.allclose(ours, theirs.float().cpu(), rtol=1e-4, atol=0):
                raise Refused(f"the rotary positions {settings} have no exact form here; use a model without them")
            self._tables[kind] = ours.to(theirs.device), as_float32(amplitude)
            if settings["rope_type"] == "longrope":
                long = theirs.new_tensor(frequencies(settings, len(theirs), 0, long=True), dtype=torch.float32)
                self._long[kind] = long, settings["original_max_position_embeddings"]

    @property
    def reads_reach(self) -> bool:
        return bool(self._long)

    def forward(self, x: Tensor, position_ids: Tensor, layer_type: str | None = None) -> tuple[Tensor, Tensor]:
        table, amplitude = self._tables[layer_type]
        if layer_type in self._long:
            long, context = self._long[layer_type]
            table = torch.where(self.reach_N[:, None] > context, long, table)
        # Qwen3.5 gives a token three positions, which are equal in text.
        position_ids = position_ids.flatten(0, -2)[:1]
        # The angle is rounded to float32, as it was when the model was trained.
        turns = (position_ids[..., None].float() * table).double() * (1 / TAU)
        cos, sin = (sine(torch.stack([turns + 0.25, turns])) * amplitude).to(self._dtype).repeat(1, 1, 1, 2)
        return cos, sin
