"""Build the policy that a config describes."""

import os
from pathlib import Path

import torch

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.stages.builtin.diagnostic.network import DiagnosticNetwork
from rshd.stages.policy.engine import Engine
from rshd.stages.policy.interface import Policy
from rshd.stages.policy.model.architectures import check_architecture

DEFAULT_BUDGET = {"cpu": 1024, "cuda": 4096}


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
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.cuda.set_device(rank)
    return torch.device("cuda", rank)


def load_policy(config: Config, folder: Path | None, stop_ids: tuple[int, ...]) -> Policy:
    """`folder` is a local transformers model, or None for the diagnostic. Call `reset` before use."""
    check_model(config, folder)
    device, dtype = _device(config), getattr(torch, config.precision)
    settings = config.sampling.temperature, stop_ids, token_budget(config)
    if folder is None:
        return Engine(DiagnosticNetwork(device, dtype), *settings)
    from rshd.stages.policy.model.transformer import Transformer

    network = Transformer(config, folder, device, dtype)
    if config.device == "cpu" or dtype == torch.float64:
        return Engine(network, *settings)
    from rshd.stages.policy.decode.graphs import GraphStepper

    return Engine(network, *settings, GraphStepper)
