"""Digests of tensors, distances between them, and safetensors files."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain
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
_TYPES = {torch.float32: "F32", torch.float64: "F64", torch.int64: "I64"}


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().numpy().data


def _sha256(tensor: Tensor) -> str:
    return hashlib.sha256(_bytes(tensor)).hexdigest()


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
def squares(tensors: Iterable[Tensor]) -> list[float]:
    """A few numbers whose exact sum is that of the squares of each row's length, so that no order changes it."""
    lengths = (_row_lengths(tensor.detach().reshape(-1, tensor.shape[-1])).tolist() for tensor in tensors)
    terms, parts = [one * one for one in chain.from_iterable(lengths)], list[float]()
    while all(map(math.isfinite, parts)) and (rest := math.fsum(chain(terms, (-one for one in parts)))):
        parts.append(rest)
    return parts


def root(parts: Iterable[Iterable[float]]) -> float:
    return math.sqrt(math.fsum(chain.from_iterable(parts)))


def norm(tensors: Iterable[Tensor]) -> float:
    return root([squares(tensors)])


def differences(one: Mapping[str, Tensor], other: Mapping[str, Tensor]) -> Iterator[Tensor]:
    return (tensor.detach() - other[name].detach().to(tensor.device) for name, tensor in one.items())


def distance(one: Mapping[str, Tensor], other: Mapping[str, Tensor]) -> float:
    return norm(differences(one, other))


def save(like: Mapping[str, Tensor], path: Path, tensors: Iterable[Tensor] | None = None) -> None:
    """A safetensors file. Given `tensors`, of those shapes, it needs one at a time; the library's writer needs all."""
    ends = accumulate(one.nbytes for one in like.values())
    listing = {
        name: {"dtype": _TYPES[one.dtype], "shape": list(one.shape), "data_offsets": [end - one.nbytes, end]}
        for (name, one), end in zip(like.items(), ends, strict=True)
    }
    header = json.dumps(listing, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for tensor in like.values() if tensors is None else tensors:
            file.write(_bytes(tensor))


def load(path: Path) -> dict[str, Tensor]:
    """Views of the mapped file, which is read only as they are used."""
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise Damaged(f"{path.name} is not a safetensors file: {error}") from None
