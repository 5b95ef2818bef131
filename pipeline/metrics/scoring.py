"""What a score means. A pass rate says little without what was asked and what counts as a pass."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from rshd.schemas.config import Config

_SHOWN_CHARACTERS = 300
# Besides the data sources. No held-out response meets a note, so the notes' templates are not among them.
_DEFINING: dict[str, Any] = {
    "grader": True,
    "parent": True,
    "grading": True,
    "model": {"thinking", "adapter"},
    "prompts": {"format", "prefill", "system", "problem"},
    "sampling": {"temperature", "max_tokens", "stop_ids"},
    "evaluation": {"samples"},
}


def defines_score(key: str) -> bool:
    section, _, leaf = key.partition(".")
    return _DEFINING.get(section) is True or leaf in _DEFINING.get(section, ())


def _shown(key: str, value: Any) -> str:
    """Reports and model cards get passed on, so a file is named without the folders above it."""
    if key.endswith("grader") and isinstance(value, list):
        return " + ".join(f"{one.get('weight', 1):g} x {_shown(key, one['name'])}" for one in value)
    if key.endswith(("path", "grader", "screen", "parent", "adapter")) and PurePath(value).is_absolute():
        value = PurePath(value).name
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}... ({len(text):,} characters)"


def scoring(config: Config) -> dict[str, str]:
    """The settings behind the run's pass rates and rewards that are not the defaults, by dotted key."""
    if config.task == "diagnostic":
        return {}
    sections = {
        f"data.{name.replace('eval-', 'eval.', 1)}": source.model_dump(mode="json", exclude_defaults=True)
        for name, source in config.sources.items()
    } | config.model_dump(mode="json", include=_DEFINING, exclude_defaults=True)
    found: dict[str, Any] = {}
    for name, section in sections.items():
        found |= (
            {f"{name}.{key}": one for key, one in section.items()} if isinstance(section, dict) else {name: section}
        )
    return {key: _shown(key, value) for key, value in found.items()}


def describe_scoring(settings: Mapping[str, str]) -> list[str]:
    return (
        [f"Scores are under: {'; '.join(f'{key} = {value}' for key, value in settings.items())}."] if settings else []
    )
