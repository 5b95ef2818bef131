"""The process groups of a launch, and a heartbeat that stops this process when another has died."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rshd.stages.policy.train.shards import Peers

T = TypeVar("T")

_log = logging.getLogger(__name__)


_BEAT_SECONDS = 0.5
_SILENCE = timedelta(seconds=30)
# A process waits in a collective for as long as another one works; the heartbeat bounds real silence.
PATIENCE = timedelta(days=7)


def _beat(group: dist.ProcessGroup, leaving: threading.Event) -> None:
    """Collectives on the main thread notice a death only once they are reached, which may be minutes later."""
    try:
        while True:
            all_leaving = torch.tensor(int(leaving.is_set()))
            dist.all_reduce(all_leaving, dist.ReduceOp.MIN, group)
            if all_leaving:
                return
            time.sleep(_BEAT_SECONDS)
    except RuntimeError:
        abandon()


def abandon(cause: str = "another process of this run died") -> None:
    _log.error(f"rshd: {cause}. Every finished slot is kept; go on with `rshd resume`.")
    # The main thread may be deep in a kernel. Slots are renamed in whole, so stopping dead loses nothing.
    os._exit(2)


@contextmanager
def joined() -> Iterator[None]:
    """Orders and records travel over gloo; the tensors' own group is made once the device is known."""
    dist.init_process_group("gloo", timeout=PATIENCE)
    leaving = threading.Event()
    heart = threading.Thread(target=_beat, args=(dist.new_group(timeout=_SILENCE), leaving), daemon=True)
    heart.start()
    try:
        yield
    finally:
        leaving.set()
        heart.join(_SILENCE.total_seconds())
        dist.destroy_process_group()


class TorchPeers(Peers):
    def __init__(self, device: str) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._on_gpu = dist.new_group(backend="nccl", timeout=PATIENCE) if device == "cuda" else None

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def broadcast(self, tensor: Tensor, source: int) -> None:
        dist.broadcast(tensor, source, self._on_gpu if tensor.is_cuda else None)

    def reduce(self, tensor: Tensor, target: int) -> None:
        dist.reduce(tensor, target, group=self._on_gpu)
