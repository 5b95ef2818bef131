"""The numeric environment of this process."""

from rshd.receipts.machine import without_model
from rshd.schemas.config import Config
from rshd.schemas.statements import Environment


def with_model(config: Config, processes: int = 1) -> Environment:
    import torch

    from rshd.stages.policy.load import token_budget

    plain = without_model(config, processes)
    on_cpu = f"{plain.device} {torch.backends.cpu.get_cpu_capability()}"
    device = torch.cuda.get_device_name() if config.device == "cuda" else on_cpu
    return plain.model_copy(
        update={"device": device, "threads": torch.get_num_threads(), "token_budget": token_budget(config)}
    )
