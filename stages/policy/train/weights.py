"""Digests of tensors, distances between them, and safetensors files."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rshd.schemas.errors import Damaged

# Below this many values, starting threads costs more than it saves.
_PARALLEL_VALUES = 2**21


def _line(item: tuple[str, Tensor]) -> str:
    name, tensor = item
    found = hashlib.sha256(tensor.detach().cpu().contiguous().numpy().data).hexdigest()
    return f"{found}  {name}\n"


def digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of a listing, sorted by name, of each tensor's own SHA-256 over its little-endian values."""
    items = sorted(tensors.items())
    if sum(tensor.numel() for tensor in tensors.values()) < _PARALLEL_VALUES:
        lines = list(map(_line, items))
    else:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            lines = list(pool.map(_line, items))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def norm(tensors: Iterable[Tensor]) -> float:
    norms = [torch.linalg.vector_norm(tensor.detach(), dtype=torch.float64) for tensor in tensors]
    return float(torch.linalg.vector_norm(torch.stack(norms)))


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
