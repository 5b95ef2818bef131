"""Mean rewards, from sums that can be added over slots. A response for which an item returned None is left out."""

import math
from collections.abc import Sequence

from rshd.schemas.base import Metrics
from rshd.schemas.records import Grade


def reward_sums(grades: Sequence[Grade]) -> Metrics:
    labels = dict.fromkeys(label for grade in grades for label in grade.items)
    columns = {"reward_": [grade.value for grade in grades]}
    columns |= {f"reward.{label}.": [grade.items.get(label) for grade in grades] for label in labels}
    found: Metrics = {}
    for prefix, values in columns.items():
        given = [value for value in values if value is not None]
        found |= {f"{prefix}sum": math.fsum(given), f"{prefix}count": len(given)}
    return found


def reward_means(sums: Metrics) -> Metrics:
    prefixes = [name.removesuffix("count") for name in sums if name.startswith("reward") and name.endswith("count")]
    return {f"{one}mean": sums[f"{one}sum"] / sums[f"{one}count"] for one in prefixes if sums[f"{one}count"]}


def item_means(metrics: Metrics) -> list[str]:
    """The names of the items' means, if there are several. A lone item's is `reward_mean`, but for its weight."""
    names = [name for name in metrics if name.startswith("reward.") and name.endswith(".mean")]
    return names if len(names) > 1 else []
