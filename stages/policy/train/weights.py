"""Digests of tensors, distances between them, and safetensors files."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rshd.schemas.errors import Damaged
from rshd.stages.policy.arithmetic.elementary import length
from rshd.stages.policy.arithmetic.route import fused

# Below this many values, starting threads costs more than it saves.
_PARALLEL_VALUES = 2**21


def _sha256(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).hexdigest()


def digests(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """Each tensor's own SHA-256, over its little-endian values."""
    if sum(tensor.numel() for tensor in tensors.values()) < _PARALLEL_VALUES:
        return {name: _sha256(tensor) for name, tensor in tensors.items()}
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return dict(zip(tensors, pool.map(_sha256, tensors.values()), strict=True))


def digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of a listing of those, sorted by name."""
    lines = (f"{found}  {name}\n" for name, found in sorted(digests(tensors).items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@fused
def _row_lengths(rows: Tensor) -> Tensor:
    return length(rows)[:, 0]


@torch.no_grad()
def norm(tensors: Iterable[Tensor]) -> float:
    """From the length of each row, in a sum that no order changes."""
    lengths = (_row_lengths(tensor.detach().reshape(-1, tensor.shape[-1])).tolist() for tensor in tensors)
    return math.sqrt(math.fsum(one * one for one in chain.from_iterable(lengths)))


def distance(one: Mapping[str, Tensor], other: Mapping[str, Tensor]) -> float:
    return norm(tensor.detach() - other[name].detach().to(tensor.device) for name, tensor in one.items())


def save(tensors: Mapping[str, Tensor], path: Path) -> None:
    try:
        safetensors.torch.save_file({name: tensor.detach().contiguous() for name, tensor in tensors.items()}, path)
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write {path.name}: {error}") from None


def load(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise Damaged(f"{path.name} is not a safetensors file: {error}") from None
