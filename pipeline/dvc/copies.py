"""Whole runs, copied between `runs/` and DVC's fixed path."""

import filecmp
import logging
import shutil
import tempfile
from pathlib import Path

from rshd.audit.files.integrity import refuse_damaged
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused

_log = logging.getLogger(__name__)


def _files(folder: Path) -> set[Path]:
    """Links to files count, since DVC can be set to link its outputs to its cache."""
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def copy_files(source: Path, target: Path, names: set[Path]) -> None:
    """Never by hard link: an edit of the copy must not reach the evidence."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)


def copy_run(source: Path, target: Path) -> None:
    copy_files(source, target, _files(source))


def first_difference(one: Path, other: Path) -> Path | None:
    names, others = _files(one), _files(other)
    differing = (name for name in names & others if not filecmp.cmp(one / name, other / name, shallow=False))
    return min([*(names ^ others), *differing], default=None)


def adopt(copy: Path, runs: Path) -> None:
    """Keep a sealed run that came with `dvc pull`, before DVC replaces it with the next one."""
    if not copy.is_dir():
        return
    runs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pulled.", dir=runs) as scratch:
        staged = Path(scratch, "run")
        try:
            copy_files(copy, staged, {Path(layout.PLAN)})
            target = runs / Run(staged).plan.id
            if target.exists():
                return
            copy_run(copy, staged)
            refuse_damaged(staged)
            if not Run(staged).sealed:
                raise Refused("it has no seal")
        except (Refused, FileNotFoundError) as error:
            _log.info(f"{copy} is not kept in runs/, since it is not a whole run: {error}")
            return
        staged.rename(target)
    _log.info(f"Kept {copy} as {target}")
