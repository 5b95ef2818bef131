"""The files that a source names: one file, a pattern, a folder or a hub data set."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data import splits
from rshd.stages.tasks.data.files import SUFFIXES, suffix_of
from rshd.stages.tasks.data.table import Table

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A hub name may hold dots, as in Qwen2.5-data, but hardly ends like a file.
_FILE_ENDING = re.compile(r"\.[a-zA-Z]{2,8}$")
_COMMIT = re.compile("[0-9a-f]{40}")


class Files(NamedTuple):
    names: list[str]
    fetch: Callable[[str], Path]
    commit: str | None = None


def is_pattern(path: str) -> bool:
    return glob.escape(path) != path and not Path(path).expanduser().exists()


def locate(table: Table) -> Files:
    source, path = table.source, Path(table.source.path).expanduser()
    if path.is_dir():
        commit = path.name if path.parent.name == "snapshots" and _COMMIT.fullmatch(path.name) else None
        return Files(splits.select(table, _inside(path), path.joinpath), path.joinpath, commit)
    like_a_file = suffix_of(source.path) in SUFFIXES or _FILE_ENDING.search(source.path) or path.parent.is_dir()
    if not path.exists() and _HUB_NAME.fullmatch(source.path) and not like_a_file:
        return _on_hub(table)
    matches = glob.glob(str(path), recursive=True) if is_pattern(source.path) else []  # noqa: PTH207
    if (matches or path.exists()) and (source.subset or source.split or source.revision):
        raise Refused(f"{source.path}: a file or a pattern has no subset, split or revision; remove that setting")
    if matches:
        return Files(sorted(name for name in matches if not Path(name).is_dir()), Path)
    return Files([source.path], lambda _: path)


def _inside(folder: Path) -> list[str]:
    walked = os.walk(folder, followlinks=True)
    return [Path(place, name).relative_to(folder).as_posix() for place, _, names in walked for name in names]


def _on_hub(table: Table) -> Files:
    """Offline, the hub's client answers from its cache."""
    import huggingface_hub as hub
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    name, revision = table.source.path, table.source.revision

    def fetch(file: str) -> Path:
        try:
            return Path(hub.hf_hub_download(name, file, repo_type="dataset", revision=folder.name))
        except Exception as error:
            raise _unreachable(name, error) from error

    try:
        patterns = ["README.md", ".gitattributes"]
        with disable_progress_bars():
            folder = Path(hub.snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns=patterns))
        names = [file.path for file in hub.get_cached_repo_tree(name, repo_type="dataset", revision=folder.name)]
    except CachedRepoTreeNotFoundError:
        # `datasets` caches whole subsets, but no listing. The names of shards tell whether one is missing.
        names = _inside(folder)
        shards = Counter(shard.groups() for file in names if (shard := re.match(r"(.*)-\d{5}-of-(\d{5})", file)))
        names = names if all(found >= int(count) for (_, count), found in shards.items()) else []
    except LocalEntryNotFoundError:
        names = []
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise _unreachable(name, error) from error
    if not splits.data_files(names):
        return _converted(table)
    return Files(splits.select(table, names, fetch), fetch, folder.name)


def _converted(table: Table) -> Files:
    """What only `datasets` has: its own cache, and formats such as zip."""
    import datasets

    source = table.source
    datasets.disable_progress_bars()
    try:
        loaded = datasets.load_dataset(source.path, source.subset, revision=source.revision)
    except Exception as error:
        raise _unreachable(source.path, error) from error
    split = splits.chosen(table, "split", source.split, list(loaded))
    files = {path.name: path for one in loaded[split].cache_files for path in [Path(one["filename"])]}
    commit = next((path.parent.name for path in files.values() if _COMMIT.fullmatch(path.parent.name)), None)
    if datasets.config.HF_HUB_OFFLINE and source.revision not in (None, "main", commit):
        raise Refused(f"{source.path}: the cache holds commit {commit}, not {source.revision}; go online once")
    if loaded[split].info.builder_name == "csv":
        raise Refused(f"{source.path}: only a copy is at hand in which 007 became 7; fetch its CSV files and name them")
    table.words.append(f"split {split}, as `datasets` converted it")
    return Files(list(files), files.__getitem__, commit)


def _unreachable(name: str, error: Exception) -> Refused:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return Refused(
        f"{name}: not a file, nor a hub data set in reach or in the cache ({cause}); "
        "check the name and revision, your connection, and for a gated set `hf auth login`"
    )
