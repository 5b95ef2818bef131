"""Source against a git commit. Bytes are compared, since `git status` misses untracked and hidden changes."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rshd.receipts import source


class NoHistory(Exception):
    """Git cannot answer here. The message says what to do, and holds nothing private: it goes into plans."""


def _git(folder: Path, *arguments: str) -> str:
    # GitPython otherwise raises at import, with a page of advice, when there is no git program.
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    import git

    try:
        return str(git.Git(folder).execute(["git", *arguments]))
    except git.GitCommandNotFound:
        raise NoHistory("there is no git program; install git") from None
    except git.GitCommandError as error:
        if "dubious ownership" in error.stderr:
            raise NoHistory("another user owns the repository; add it to git's safe.directory") from None
        if "not a git repository" in error.stderr:
            raise NoHistory("this is not a git repository; start one with `rshd init`") from None
        raise NoHistory("the repository lacks the commit; make a first commit, or fetch it") from None


def root(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()


def head(folder: Path) -> str:
    return _git(folder, "rev-parse", "--verify", "HEAD")


def is_tracked(file: Path) -> bool:
    """By whatever repository holds it."""
    try:
        return bool(_git(file.parent, "--literal-pathspecs", "ls-files", "--", file.name))
    except NoHistory:
        return False


def _blob(data: bytes, commit: str) -> str:
    algorithm = "sha1" if len(commit) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()


def differences(repository: Path, commit: str, files: Mapping[str, bytes], tracked: Mapping[str, str]) -> list[str]:
    """How the named source files differ from the commit. An installed package is not expected there."""
    entries = _git(repository, "ls-tree", "-r", "-z", "--full-tree", f"{commit}^{{commit}}").split("\0")
    blobs = {entry.split("\t", 1)[1]: entry.split()[2] for entry in entries if entry}
    found = []
    for name, data in sorted(files.items()):
        path = tracked.get(name)
        if path is None:
            if name.startswith(source.USER):
                found.append(f"{name} lies outside the repository")
        elif path not in blobs:
            found.append(f"{path} is not in the commit")
        elif blobs[path] == _blob(data, commit):
            continue
        elif blobs[path] == _blob(data.replace(b"\r\n", b"\n"), commit):
            found.append(f"{path} differs only in line endings; check it out with core.autocrlf=false")
        else:
            found.append(f"{path} differs from the commit")
    present = set(tracked.values())
    for package in source.PACKAGES:
        if marker := tracked.get(f"{package.replace('.', '/')}/__init__.py"):
            folder = marker.removesuffix("__init__.py")
            inside = (path for path in blobs if path.startswith(folder) and path not in present)
            found += [f"{path} was deleted" for path in inside if source.is_source(path.removeprefix(folder))]
    return found


@dataclass(frozen=True)
class Provenance:
    commit: str | None
    tracked: dict[str, str]
    differences: tuple[str, ...]


def provenance(paths: Mapping[str, Path], files: Mapping[str, bytes], workspace: Path) -> Provenance:
    """`workspace` differs from the current folder under `dvc exp run --temp`, which works in a copy of it."""
    try:
        commit = head(workspace)
        roots = [root(folder) for folder in dict.fromkeys([Path.cwd(), workspace])]
        # A wheel in a virtual environment inside the repository is still no part of it.
        checkout = source.package_folders()["rshd"].name == source.PACKAGES["rshd"]
        tracked = {}
        for name, path in paths.items():
            home = next((folder for folder in roots if path.is_relative_to(folder)), None)
            if home and (checkout or name.startswith(source.USER)):
                tracked[name] = path.relative_to(home).as_posix()
        return Provenance(commit, dict(sorted(tracked.items())), tuple(differences(workspace, commit, files, tracked)))
    except NoHistory as reason:
        return Provenance(None, {}, (f"no commit: {reason}",))
