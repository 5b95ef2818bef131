"""Finding the files that a plan names, on another machine or after their project has moved."""

from collections.abc import Iterable, Sequence
from operator import eq
from pathlib import Path, PurePath

from rshd.receipts import digests, source
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused
from rshd.stages.tasks.graders.sources import locate, source_files


def _own_copy(planned: str, offered: Sequence[str]) -> str | None:
    """By the function's name, and among several by how much of the path is alike."""
    file, _, function = planned.rpartition(":")
    named = [one for one in offered if locate(one)[1] == function]

    def alike(name: str) -> list[bool]:
        return list(map(eq, reversed(locate(name)[0].parts), reversed(PurePath(file).parts)))

    return max(named, key=alike, default=None)


def offered_functions(run: Run, offered: Sequence[str]) -> dict[str, str]:
    """For each of the run's functions that was offered, the copy. A name in the plan is compared, never opened.

    A bare `FILE.py` offers all the functions in it.
    """
    planned = run.config.user_functions
    named = [one for one in offered if not one.endswith(".py")]
    whole = [f"{file}:{name.rpartition(':')[2]}" for file in offered if file.endswith(".py") for name in planned]
    copies = {name: copy for name in planned if (copy := _own_copy(name, named) or _own_copy(name, whole))}
    for one in offered:
        if not any(one in (copy, copy.rpartition(":")[0]) for copy in copies.values()):
            raise Refused(
                f"--grader {one}: the run has no use for it; it calls {', '.join(planned) or 'no function of yours'}"
            )
    return copies


def function_digests(names: Iterable[str]) -> dict[Path, str]:
    return {path: digests.of_file(path) for name in names for path in source_files(name)}


def planned_function_digests(run: Run) -> set[str]:
    return {digest for name, digest in run.source_digests.items() if name.startswith(source.GRADERS)}


def moved(planned: str, run: Run) -> Path | None:
    """A file or folder that is no longer where the plan says: the same last parts, below here or above the run."""
    path = Path(planned).expanduser()
    tails = [Path(*path.parts[start:]) for start in range(bool(path.anchor), len(path.parts))]
    places = (base / tail for tail in tails for base in (Path.cwd(), *run.path.parents))
    return None if path.exists() else next((one for one in places if one.exists()), None)


def functions_at_hand(run: Run, offered: Sequence[str]) -> dict[str, str]:
    """For resuming. Nothing found here is run until its digest has proved to be the plan's."""
    found = {}
    for name in run.config.user_functions:
        file, _, function = name.rpartition(":")
        if path := moved(file, run):
            found[name] = f"{path}:{function}"
    return found | offered_functions(run, offered)
