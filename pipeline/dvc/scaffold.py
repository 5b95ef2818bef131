"""Making a git and DVC project. Whatever can be refused is refused before anything is written."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from rshd.dvc import documents, origin, places
from rshd.plan import settings
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.audit import Level
from rshd.schemas.errors import Refused

# Written unless the project has its own.
DEFAULTS = {
    # The gate follows no link in a run, so a machine-wide `cache.type = symlink` must not apply here.
    Path(".dvc/config"): (
        '[core]\n    analytics = false\n    check_update = false\n[cache]\n    type = "reflink,copy"\n'
    ),
    Path(".dvc/.gitignore"): "/config.local\n/tmp\n/cache\n",
    Path(".gitattributes"): "# Source and data are named by digest, so line endings are never converted.\n* -text\n",
}
# Added to what the project has.
IGNORED = {
    Path(".gitignore"): ("/runs/", f"/{places.OUT}/", "/dvc_plots/", "/.venv/", "__pycache__/"),
    Path(".dvcignore"): ("/runs/", "__pycache__/"),
}


def _refuse_taken(folder: Path, names: Iterable[Path], why: str) -> None:
    for name in names:
        if os.path.lexists(folder / name):
            raise Refused(f"{folder / name} exists, and {why}; move it away, or choose another folder")


def _workflow(folder: Path, github: bool) -> dict[Path, str]:
    if not github:
        return {}
    _refuse_taken(folder, [places.WORKFLOW], "`rshd init` overwrites nothing")
    return {places.WORKFLOW: documents.workflow(origin.own_requirement())}


def _write(folder: Path, files: dict[Path, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _ignore(path: Path, patterns: Iterable[str]) -> None:
    present = path.read_bytes() if path.exists() else b""
    missing = [line + b"\n" for line in map(str.encode, patterns) if line not in present.splitlines()]
    with path.open("ab") as file:
        file.writelines([b"\n", *missing] if missing and present[-1:] not in (b"", b"\n") else missing)


def _first_commit(folder: Path, names: list[str]) -> bool:
    """A repository with a history is the user's to commit to."""
    import git

    repository = git.Git(folder)
    try:
        if not (folder / ".git").exists():
            repository.init()
        if repository.rev_parse("--verify", "--quiet", "HEAD", with_exceptions=False):
            return False
        # `git var` fails where git would refuse to commit for want of a name or an address.
        if not repository.var("GIT_COMMITTER_IDENT", with_exceptions=False):
            stand_in = {"NAME": "rshd init", "EMAIL": "rshd@example.invalid"}
            repository.update_environment(
                **{f"GIT_{role}_{key}": one for role in ("AUTHOR", "COMMITTER") for key, one in stand_in.items()}
            )
        repository.add("--force", "--", *names)
        repository.commit("--message", "Start an rshd project", "--", *names)
    except git.GitCommandError as error:
        reason = " ".join(error.stderr.split())
        raise Refused(f"the project is written, but git did not commit it ({reason}); commit it yourself") from None
    return True


def create(folder: Path, preset: str, unroll: int | None, level: Level | None, github: bool) -> bool:
    """Returns whether the files were committed."""
    if not shutil.which("git"):
        raise Refused("there is no git program; install git")
    if folder.exists() and not folder.is_dir():
        raise Refused(f"{folder} is a file; choose a folder")
    refuse_inside_run(folder / places.GRAPH)
    files = {
        places.PARAMS: documents.params(preset),
        places.ACCEPTANCE: settings.read_text(settings.shipped("acceptance")),
        places.GRAPH: documents.graph(preset, unroll, level),
    }
    _refuse_taken(folder, files, "`rshd init` overwrites nothing")
    _refuse_taken(folder, [places.OUT, places.METRICS, places.CURVES], "DVC would replace it with its output")
    files |= _workflow(folder, github)
    files |= {name: text for name, text in DEFAULTS.items() if not os.path.lexists(folder / name)}
    _write(folder, files)
    for name, patterns in IGNORED.items():
        _ignore(folder / name, patterns)
    return _first_commit(folder, [str(name) for name in (*files, *IGNORED)])


def update(folder: Path, unroll: int | None, level: Level | None, github: bool) -> list[Path]:
    """Returns the files that were written."""
    graph = documents.edited_graph(settings.read_text(folder / places.GRAPH), unroll, level)
    files = ({} if unroll is None and level is None else {places.GRAPH: graph}) | _workflow(folder, github)
    if not files:
        raise Refused(f"{folder} is a project already; --unroll, --audit-level and --github change one")
    _write(folder, files)
    return list(files)
