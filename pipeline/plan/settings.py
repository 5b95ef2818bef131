"""From a preset, a params file and `--set` overrides to one validated config."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rshd.schemas.base import Frozen
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused

M = TypeVar("M", bound=Frozen)

PRESETS = ("diagnostic", "control", "smol", "paper")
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
        first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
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
        return len(path) > 2 and path[-1] in ("path", "subset", "split", "revision", "grader")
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
    values[leaf] = text if _is_text(path) and text != "null" else _yaml(text, f"--set {key}")


def load_config(params: Path | None = None, preset: str | None = None, overrides: Sequence[str] = ()) -> Config:
    """Later layers win. With no preset named, the diagnostic's applies, unless the file describes a text task."""
    values = read_mapping(params) if params else {}
    text = values["task"] != "diagnostic" if "task" in values else bool({"model", "data"} & values.keys())
    if preset or not text:
        values = _merge(read_mapping(preset_path(preset or "diagnostic")), values)
    for assignment in overrides:
        _assign(values, assignment)
    return validate(Config, values, str(params) if params and not overrides else "settings")
