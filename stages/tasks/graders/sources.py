"""A user's grader on disk: its file, and the local modules that it imports."""

import ast
from collections.abc import Iterator
from pathlib import Path

from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN


def locate(name: str) -> tuple[Path, str]:
    """The file and function of `FILE.py:NAME`."""
    file, _, function = name.rpartition(":")
    if not (file.endswith(".py") and function.isidentifier()):
        raise Refused(f"grader: {name!r} is unknown; use auto, {', '.join(BUILT_IN)} or FILE.py:FUNCTION")
    path = Path(file).expanduser()
    if not path.is_file():
        raise Refused(f"grader: there is no file {file}; check the path")
    return path.resolve(), function


def import_roots(file: Path) -> list[Path]:
    """The file's folder and, if that is a package, the folder that holds the outermost package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return list(dict.fromkeys([file.parent, root]))


def source_files(name: str) -> list[Path]:
    """Absolute paths, the grader's own file first. Nothing is run."""
    if name == "auto" or name in BUILT_IN:
        return []
    main, _ = locate(name)
    roots = import_roots(main)
    found = [main, *_along(roots[-1], main.parent.relative_to(roots[-1]).parts)]
    for file in found:
        found.extend(path for path in dict.fromkeys(_imported(file, roots)) if path not in found)
    return [main, *sorted(set(found) - {main})]


def _along(root: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    """The files that importing a dotted name would run."""
    for part in parts:
        root = root / part
        yield from (path for path in (root / "__init__.py", root.with_name(f"{part}.py")) if path.is_file())


def _imported(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes(), file.name)
    except (SyntaxError, ValueError, OSError) as error:
        raise Refused(f"grader: {file} cannot be read as Python: {error}") from error
    for node in ast.walk(tree):
        places, names = roots, []
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
                places = list(file.parents)[node.level - 1 : node.level] if node.level else roots
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(literal)), *_],
            ):
                names = [literal]
        for place in places:
            for dotted in names:
                yield from _along(place, tuple(filter(str.isidentifier, dotted.split("."))))
