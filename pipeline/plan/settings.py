"""From a preset, a params file and `--set` overrides to one validated config."""

import copy
import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rshd.plan import other_trainers
from rshd.receipts.run import Run
from rshd.schemas.base import Frozen
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused

M = TypeVar("M", bound=Frozen)

PRESETS = ("diagnostic", "control", "smol", "standard", "paper")
MAX_TEXT_BYTES = 2**20


def shipped(name: str) -> Path:
    return Path(__file__).resolve().parent / "presets" / f"{name}.yaml"


def preset_path(name: str) -> Path:
    if name not in PRESETS:
        raise Refused(f"there is no preset '{name}'; choose one of {', '.join(PRESETS)}")
    return shipped(name)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise Refused(f"{path} is larger than {MAX_TEXT_BYTES} bytes, the limit for settings and prompts")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _yaml(text: str, where: str) -> Any:
    """YAML 1.2, in which `1e-5` is a number. Duplicate keys are refused."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise Refused(f"{where}{line}: not valid YAML: {getattr(error, 'problem', error)}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    values = _yaml(read_text(path), str(path))
    if not isinstance(values, dict):
        raise Refused(f"{path}: expected `key: value` lines")
    return values


def _known_keys(model: type[Frozen]) -> set[str]:
    schema = model.model_json_schema()
    return {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}


def validate(model: type[M], values: Any, where: str) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # Of a value that may be a name or a list, the fault in the list says more.
        first = max(error.errors()[:2], key=lambda one: "str" not in one["loc"])
    first["loc"] = tuple(part for part in first["loc"] if part != "str" and "[" not in str(part))
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        if model is Config and (advice := other_trainers.advice(key, first["input"])):
            raise Refused(f"{where}: {advice}")
        leaf = str(first["loc"][-1])
        near = difflib.get_close_matches(leaf, _known_keys(model) - {leaf}, n=1)
        raise Refused(f"{where}: unknown key '{key}'" + (f"; did you mean '{near[0]}'?" if near else ""))
    if first["type"] == "value_error":
        raise Refused(f"{where}: {key + ': ' if key else ''}{first['msg'].removeprefix('Value error, ')}")
    found = "" if isinstance(first["input"], dict | list) else f", found {first['input']!r:.80}"
    raise Refused(f"{where}: {key}: {first['msg'][0].lower()}{first['msg'][1:]}{found}")


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key. A data source is replaced whole, since its keys describe one file."""
    sections = {key for key, value in over.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | {key: base[key] | value if key in sections else value for key, value in over.items()}


def _is_text(path: Sequence[str]) -> bool:
    """Whether the setting is free text, which must not be read as YAML: a prompt may hold `{{` or `: `."""
    if path[0] == "data":
        return len(path) > 2 and path[-1] in ("path", "subset", "split", "revision")
    kind: Any = Config
    for key in path:
        field = getattr(kind, "model_fields", {}).get(key)
        kind = field.annotation if field else None
    return kind in (str, str | None)


def _assign(values: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise Refused(f"--set {assignment}: expected KEY=VALUE")
    *sections, leaf = path = key.strip().split(".")
    for section in sections:
        inner = values.get(section)
        # A data source given as a bare path can still be given further settings.
        inner = {"path": inner} if isinstance(inner, str) and sections[0] == "data" else inner
        values[section] = inner if isinstance(inner, dict) else {}
        values = values[section]
    if path == ["seeds"] and not text.startswith("["):
        text = f"[{text}]"
    as_written = _is_text(path) or (leaf == "grader" and not text.lstrip().startswith("["))
    values[leaf] = text if as_written and text != "null" else _yaml(text, f"--set {key}")


def _base(values: dict[str, Any], from_file: bool, preset: str | None) -> dict[str, Any]:
    """What lies beneath the user's own settings."""
    if preset is None and values.get("continue") is True and isinstance(values.get("parent"), str):
        parent = Run(values["parent"]).config.model_dump(mode="json")
        return _merge(parent, {"model": {"adapter": None}, "method": {"match_tokens": None}})
    text = values["task"] != "diagnostic" if "task" in values else bool({"model", "data"} & values.keys())
    if preset is None and text and from_file:
        return {}
    base = read_mapping(preset_path(preset or ("standard" if text else "diagnostic")))
    data = values.get("data")
    if (
        isinstance(data, dict)
        and "eval" not in data
        and _path(data.get("train")) not in (None, _path(base.get("data", {}).get("train")))
    ):
        # A preset's held-out set belongs to its own task.
        base.get("data", {}).pop("eval", None)
    return base


def _path(source: Any) -> Any:
    return source.get("path") if isinstance(source, dict) else source


def load_config(params: Path | None = None, preset: str | None = None, overrides: Sequence[str] = ()) -> Config:
    """Later layers win: a preset or a continued parent's settings, then the file, then each override."""
    written = read_mapping(params) if params else {}
    own = copy.deepcopy(written)
    for assignment in overrides:
        _assign(own, assignment)
    # Only a file decides that a task is text without naming a model, so `--set model.precision` keeps the diagnostic.
    named = bool({"model", "data", "task"} & written.keys())
    if not named and not (isinstance(own.get("model"), dict) and "name" in own["model"]) and "task" not in own:
        own["task"] = "diagnostic"
    values = _merge(_base(own, named, preset), written)
    for assignment in overrides:
        _assign(values, assignment)
    return validate(Config, values, str(params) if params and not overrides else "settings")
