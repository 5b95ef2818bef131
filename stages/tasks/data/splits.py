"""Which files of a folder or a hub data set make up a subset and a split, by the conventions of `datasets`."""

import json
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.files import SUFFIXES, suffix_of
from rshd.stages.tasks.data.table import Table

_NO_DATA = re.compile(r"(?:^|/)(?:[.~]|__|(?:readme|licen[cs]e|dataset_(?:infos?|dict))(?:\.\w+)?$|state\.json$)", re.I)
_SHARD = re.compile(r"data/(\w+)-\d{5}-of-\d{5}")
_WORDS = {"train": "train", "training": "train"} | dict.fromkeys(("validation", "valid", "dev", "val"), "validation")
_WORDS |= dict.fromkeys(("test", "testing", "eval", "evaluation"), "test")
_CARD = re.compile(r"\s*---\s*\n(.*?)\n---", re.S)


def data_files(names: Sequence[str]) -> list[str]:
    return sorted(name for name in names if suffix_of(name) in SUFFIXES and not _NO_DATA.search(name))


def chosen(table: Table, setting: str, value: str | None, present: Sequence[str]) -> str:
    """Never `train` by default when there are others: the same source may be meant for evaluation."""
    if value in present or (value is None and len(present) == 1):
        return value or present[0]
    found = f"there is no {setting} {value!r}" if value else f"there are several {setting}s"
    raise Refused(f"{table.source.path}: {found}; set {setting} to one of {', '.join(present)}")


def select(table: Table, names: Sequence[str], fetch: Callable[[str], Path]) -> list[str]:
    """Other subsets and splits apart, a data file is read or named."""
    source, files, declared, default = table.source, data_files(names), False, None
    if not files:
        raise Refused(f"{source.path}: there is no file of a kind that is read ({', '.join(SUFFIXES)})")
    try:
        if saved := [name for name in names if name.endswith("state.json") and "dataset_info.json" in str(names)]:
            # From `save_to_disk`, beside which `datasets` also keeps its caches.
            lists = {name[:-10]: json.loads(fetch(name).read_bytes())["_data_files"] for name in saved}
            splits = {place[:-1] or "train": [place + one["filename"] for one in lists[place]] for place in lists}
            subsets, declared = {"default": splits}, True
        elif "README.md" in names and (configs := _configs(fetch("README.md"))):
            subsets, declared = {name: _declared(config, files) for name, config in configs.items()}, True
            default = next((name for name, one in configs.items() if one.get("default") or name == "default"), None)
        else:
            subsets = {"default": _by_name(files)}
    except (YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refused(f"{source.path}: its README.md or state.json is malformed ({error!r}); repair it") from error
    subset = chosen(table, "subset", source.subset or default, list(subsets))
    split = chosen(table, "split", source.split, list(subsets[subset]))
    placed = {name for splits in subsets.values() for listed in splits.values() for name in listed}
    if left := [name for name in sorted(names) if name not in placed and not _NO_DATA.search(name)]:
        listed = ", ".join(left[:10]) + f" and {len(left) - 10} more" * (len(left) > 10)
        if data_files(left) and not (declared or source.split):
            raise Refused(
                f"{source.path}: some file names mark the split {split}, which would leave out {listed}; "
                f"name the files that you mean with a pattern such as *{suffix_of(files[0])}, or set split to {split}"
            )
        table.words.append(f"files left out: {listed}")
    table.words += [f"subset {subset}"] * (len(subsets) > 1) + [f"split {split}"]
    return subsets[subset][split]


def _configs(readme: Path) -> dict[str, Any]:
    card = _CARD.match(readme.read_text("utf-8-sig", "replace"))
    header = YAML(typ="safe", pure=True).load(card[1]) if card and "configs:" in card[1] else {}
    return {str(config["config_name"]): config for config in header.get("configs") or ()}


def _declared(config: dict[str, Any], files: list[str]) -> dict[str, list[str]]:
    def matching(patterns: str | list[str]) -> list[str]:
        whole = map(Path(config.get("data_dir", "")).joinpath, [patterns] if isinstance(patterns, str) else patterns)
        return list(dict.fromkeys(name for pattern in whole for name in files if _matches(name, pattern.as_posix())))

    listed = config.get("data_files")
    if not listed:
        return _by_name(matching("**"))
    if isinstance(listed, list) and isinstance(listed[0], dict):
        return {str(entry["split"]): matching(entry["path"]) for entry in listed}
    return {"train": matching(listed)}


def _matches(name: str, pattern: str) -> bool:
    """Only `**` crosses folders."""
    level = "**" in pattern or name.count("/") == pattern.count("/")
    return level and (fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("**/", "")))


def _by_name(files: list[str]) -> dict[str, list[str]]:
    """A shard's name decides before a folder's, and a folder's before a file's."""
    splits: dict[str, list[str]] = {}
    for name in files:
        shard = _SHARD.match(name)
        marks = (_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _WORDS)
        if split := shard[1] if shard else next(marks, None):
            splits.setdefault(split, []).append(name)
    return {split: splits[split] for split in sorted(splits, key=lambda one: one != "train")} or {"train": files}
