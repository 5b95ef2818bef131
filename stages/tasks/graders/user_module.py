"""Loading a user's grader inside a worker."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from rshd.stages.tasks.graders.sources import import_roots
from rshd.stages.tasks.workers.process import unmetered


@dataclass(frozen=True)
class Target:
    files: tuple[Path, ...]
    """The grader's file, then its local modules."""
    function: str
    sha256: str
    """Of those files, so that a worker never keeps an edited grader's old code."""


@dataclass
class _Loaded:
    target: Target | None = None
    module: ModuleType | None = None
    roots: list[str] = field(default_factory=list)


_loaded = _Loaded()


def load(target: Target) -> Callable[..., Any]:
    if _loaded.module is None or _loaded.target != replace(target, function=""):
        with unmetered():
            _unload()
            _loaded.target = replace(target, function="")
            _loaded.module = _execute(target.files[0])
    function: Callable[..., Any] = getattr(_loaded.module, target.function)
    return function


def _unload() -> None:
    """Two graders may each have a module of the same name beside them."""
    files = {str(file) for file in _loaded.target.files} if _loaded.target else set()
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") in files:
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry not in _loaded.roots]
    _loaded.module = None
    importlib.invalidate_caches()


def _execute(file: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    roots = import_roots(file)
    _loaded.roots = [str(root) for root in roots if str(root) not in sys.path]
    sys.path[:0] = map(str, roots)
    package = ".".join(file.parent.relative_to(roots[-1]).parts)
    name = f"{package}.{file.stem}" if package else file.stem
    # A file called math.py must not replace the module of that name.
    module = ModuleType(f"user_{name}" if name in sys.modules else name)
    module.__file__, module.__package__ = str(file), package
    sys.modules[module.__name__] = module
    # Compiled from the bytes that the source digest covers, never from a cached .pyc.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
