"""Build the policy that a config describes."""

import ctypes
import mmap
import os
import platform
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.stages.builtin.diagnostic.network import DiagnosticNetwork
from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.engine import Engine
from rshd.stages.policy.interface import Policy
from rshd.stages.policy.known_answers import verified_route
from rshd.stages.policy.model.architectures import check_architecture

DEFAULT_BUDGET = {"cpu": 1024, "cuda": 4096}
# Bytes of weights. For a smaller model, compiling takes longer than it saves.
_WORTH_COMPILING = 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
# Bytes of the heap.
_HUGE_PAGED = 2**32


def token_budget(config: Config) -> int:
    return config.token_budget or DEFAULT_BUDGET[config.device]


def check_model(config: Config, folder: Path | None) -> None:
    """Refuse a device or an architecture that cannot be served, without loading any weights."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise Refused("device is cuda, but torch finds no GPU; install a CUDA build of torch or use --device cpu")
    if folder is not None:
        check_architecture(folder, config.model.name or str(folder))


def _device(config: Config) -> torch.device:
    if config.device == "cpu":
        return torch.device("cpu")
    rank = int(os.environ.get("LOCAL_RANK", "0"))
    if rank >= torch.cuda.device_count():
        raise Refused(f"process {rank} of this host has no GPU of its own; lower --nproc-per-node")
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.cuda.set_device(rank)
    return torch.device("cuda", rank)


@cache
def _tune_heap() -> None:
    """glibc gives large blocks back at once, and a step then spends a sixth of its time faulting them in again.

    So the heap keeps them. It also asks for huge pages, at addresses that take no memory until they are used.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    library, size = ctypes.CDLL(None), ctypes.c_size_t(_HUGE_PAGED)
    library.malloc.restype = ctypes.c_void_p
    library.mallopt(_M_MMAP_THRESHOLD, 2**25)
    library.mallopt(_M_TRIM_THRESHOLD, -1)
    library.mallopt(_M_MMAP_MAX, 0)
    if block := library.malloc(size):
        library.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), size, mmap.MADV_HUGEPAGE)
        library.free(ctypes.c_void_p(block))
    library.mallopt(_M_MMAP_MAX, 2**16)


def _compiles(size: int) -> bool:
    asked = os.environ.get("RSHD_COMPILE")
    if asked not in (None, "", "0", "1"):
        raise Refused(f"RSHD_COMPILE: expected 0 or 1, found {asked!r}")
    return asked == "1" if asked else size >= _WORTH_COMPILING


def load_policy(config: Config, folder: Path | None, stop_ids: tuple[int, ...]) -> Policy:
    """`folder` is a local transformers model, or None for the diagnostic. Call `reset` before use."""
    check_model(config, folder)
    device = _device(config)
    _tune_heap()
    size = sum(path.stat().st_size for path in folder.glob("model*.safetensors")) if folder else 0
    route.current = replace(verified_route(device, config.precision), compiled=_compiles(size))
    settings = config.sampling.temperature, stop_ids, token_budget(config)
    if folder is None:
        return Engine(DiagnosticNetwork(config.precision, device), *settings)
    from rshd.stages.policy.model.transformer import Transformer

    network = Transformer(config, folder, device)
    if not (device.type == "cuda" and route.current.kernel and network.shape.static):
        return Engine(network, *settings)
    from rshd.stages.policy.decode.graphs import GraphStepper

    return Engine(network, *settings, GraphStepper)
