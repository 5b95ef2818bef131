"""How far rounding may take an honest run from the auditor's own result. Calibrated by benchmarks/audit/."""

from dataclasses import dataclass, replace

from rshd.schemas.config import Config

# Errors in logits grow as 1 / temperature. Past this factor a colder run gets no more room.
_MAX_SCALE = 4.0
# Over more rebuilt steps than this, nothing is known of how far rounding grows, and no excess is called a lie.
CALIBRATED_STEPS = 10


@dataclass(frozen=True)
class Tolerances:
    margin: float
    """By which a sampled token's noisy score may fall short of the best. In nats, as are the next two."""
    logprob: float
    mean_logprob: float
    """Mean absolute error over a slot."""
    mismatch_rate: float
    """Share of a slot's tokens that are not the auditor's own choice."""
    gradient: float
    """Relative, in L2 norm. Also for the change in Adam's moments, and for the change that SGD makes."""
    change: float
    """Relative, in L2 norm, for the change that Adam makes, which magnifies errors in small gradients."""
    doubt: float
    """On weights rebuilt in another environment, up to this many times a tolerance neither passes nor fails."""
    optimizer: float = 1e-4
    """Relative, for one Adam step against the stored moments. The forward pass has no part in it."""


_BY_PRECISION = {
    "float64": Tolerances(1e-5, 1e-5, 1e-6, 1e-4, 1e-6, 1e-4, doubt=20),
    "float32": Tolerances(2e-3, 2e-3, 1e-4, 1e-3, 1e-3, 2e-2, doubt=20),
    "bfloat16": Tolerances(1.5, 2.0, 0.1, 0.1, 0.2, 0.5, doubt=2),
}


def tolerances(config: Config) -> Tolerances:
    base = _BY_PRECISION[config.precision]
    scale = min(max(1 / config.sampling.temperature, 1.0), _MAX_SCALE)
    scaled = ("margin", "logprob", "mean_logprob")
    return replace(base, **{name: scale * getattr(base, name) for name in scaled})
