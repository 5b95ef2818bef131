"""The files that make up "the source", under names that do not depend on how the package was installed."""

import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path

from rshd.schemas.errors import Refused

# Each import package, with the folder that holds it in a checkout.
PACKAGES = {
    "rshd": "pipeline",
    "rshd.receipts": "receipts",
    "rshd.schemas": "schemas",
    "rshd.stages": "stages",
}
USER = "user/"
GRADERS, PROMPTS = f"{USER}graders/", f"{USER}prompts/"

_SUFFIXES = (".py", ".json", ".yaml", ".yml", ".j2", ".html", ".css", ".js", ".md", ".txt")
_NOT_SOURCE = {"__pycache__", "published"}


def is_source(relative: str) -> bool:
    """Bytecode, editors' leavings and our published receipts do not count."""
    hidden = any(part.startswith((".", "#")) or part in _NOT_SOURCE for part in relative.split("/"))
    return not hidden and relative.endswith(_SUFFIXES)


def package_folders() -> dict[str, Path]:
    """Where each package's files really lie; an editable install only links to them."""
    folders = {}
    for package in PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise Refused(f"the package {package} is missing; install rshd again")
        folders[package] = Path(spec.origin).resolve().parent
    return folders


def package_files() -> dict[str, Path]:
    files = {}
    for package, root in package_folders().items():
        for folder, children, names in os.walk(root):
            children[:] = [child for child in children if child not in _NOT_SOURCE]
            prefix = folder[len(str(root)) + 1 :]
            for name in names:
                if is_source(relative := f"{prefix}/{name}".lstrip("/")):
                    files[f"{package.replace('.', '/')}/{relative}"] = Path(folder, name)
    return files


def user_files(prefix: str, paths: Iterable[Path]) -> dict[str, Path]:
    """Named from the folder that holds them all, so that moving the project changes no name."""
    found = sorted({path.resolve() for path in paths})
    if not found:
        return {}
    root = Path(os.path.commonpath([path.parent for path in found]))
    return {prefix + path.relative_to(root).as_posix(): path for path in found}
