"""Student's t, for every interval that we report."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import Any

CONFIDENCE = 0.95


@cache
def _quantile(freedom: int) -> float:
    """In software and with digits to spare, so that it is the same float on every machine."""
    import mpmath

    def excess(t: Any) -> Any:
        return mpmath.betainc(0.5, freedom / 2, 0, t * t / (freedom + t * t), regularized=True) - CONFIDENCE

    with mpmath.workdps(30):
        near = 1.96 + 2.4 / freedom + 3 / freedom**2 + 5 / freedom**4
        return float(mpmath.findroot(excess, (near, 1.001 * near)))


def margin(standard_error: float, degrees_of_freedom: int) -> float:
    """Half the width of a two-sided interval."""
    return _quantile(degrees_of_freedom) * standard_error


def mean_interval(values: Sequence[float], resolution: float) -> tuple[float, float] | None:
    """For the mean of independent values that come in steps of `resolution`; None if they show no spread.

    A few coarse values often agree by luck, so their spread is taken to be at least one step.
    """
    if len(values) < 2:
        return None
    mean, spread = statistics.fmean(values), max(statistics.stdev(values), resolution)
    # Equal differences can come out a rounding error apart.
    if spread <= 1e-12 * abs(mean):
        return None
    reach = margin(spread / math.sqrt(len(values)), len(values) - 1)
    return mean - reach, mean + reach


def clustered_mean(sums: Sequence[float], weights: Sequence[float], resolution: float) -> tuple[float, float, float]:
    """A mean of differences in pass rate, and its interval, from the sums and weights of two or more clusters.

    Where passes are rare their spread is underestimated, and with none it would be 0. So the variance is that of the
    data with one more pass, which moves the mean of an average cluster by `resolution`.
    """
    clusters, weight = len(sums), math.fsum(weights)
    mean = math.fsum(sums) / weight
    errors = [total - mean * share for total, share in zip(sums, weights, strict=True)]
    squares, unseen = math.fsum(error * error for error in errors), weight / clusters * resolution
    reach = margin(math.sqrt(squares * clusters / (clusters - 1) + unseen * unseen) / weight, clusters - 1)
    return mean, max(mean - reach, -1.0), min(mean + reach, 1.0)
