"""The machine and the libraries of this process, as a receipt names them."""

import importlib.metadata
import platform
import re
from functools import cache
from pathlib import Path

from rshd.schemas.config import Config
from rshd.schemas.statements import Environment

_LIBRARIES = {
    "diagnostic": ("torch",),
    "text": ("torch", "transformers", "peft", "tokenizers", "mpmath", "text2num"),
}


@cache
def _libraries(task: str) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _LIBRARIES[task]}


@cache
def _processor() -> str:
    """Maths libraries choose their kernels by processor model."""
    info = Path("/proc/cpuinfo")
    fields = re.findall(r"^(?:model name|cpu family|model)\s*: (.*)", info.read_text(), re.M) if info.exists() else []
    return " ".join([platform.machine(), *fields[:3]])


def without_model(config: Config, processes: int = 1) -> Environment:
    libraries = _libraries(config.task)
    return Environment(libraries=libraries, device=_processor(), threads=None, processes=processes, token_budget=None)
