"""The learning rate at each step, as transformers' schedules give it."""

from rshd.schemas.config import Config


def rate_share(config: Config, step: int) -> float:
    """Of the peak, at the run's step with this number, from 1. A warm-up starts at 0, as in transformers."""
    if not config.trains:
        return 0.0
    optimizer, before = config.optimizer, config.optimizer_steps_before
    done, warmup, length = before + step - 1, optimizer.warmup_steps, optimizer.schedule_steps or before + config.steps
    if done < warmup:
        return done / warmup
    if optimizer.schedule == "constant":
        return 1.0
    left, span = max(0, length - done), max(1, length - warmup)
    if optimizer.schedule == "linear":
        return left / span
    # In software, since the last bit of a cosine is the C library's.
    import mpmath

    with mpmath.workdps(40):
        return float((1 - mpmath.cospi(mpmath.mpf(left) / span)) / 2)
