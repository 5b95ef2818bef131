"""Joining the other processes of a torchrun launch, if there are any."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rshd.train.distributed.leader import Team

T = TypeVar("T")


def lead(work: Callable[["Team | None"], T]) -> T | None:
    """The first process does the work. The others help it, and return None."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return work(None)
    from rshd.train.distributed.leader import assembled

    with assembled() as team:
        return work(team) if team else None
