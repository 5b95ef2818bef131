"""The text of a project's dvc.yaml, params.yaml and workflow."""

import io
import sys
from pathlib import Path
from typing import Any

import jinja2
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rshd.dvc import figures, places
from rshd.plan import settings
from rshd.schemas.audit import Level
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.slots import STEP_STAGES

# DVC's own cost is quadratic in the number of stages.
DEFAULT_UNROLL = 8

_SWEPT = {
    "diagnostic": ("method", "sampling", "optimizer"),
    "text": ("model", "grading", "method", "sampling", "optimizer", "evaluation"),
}


def _render(template: str, **values: object) -> str:
    text = (Path(__file__).parent / "templates" / template).read_text(encoding="utf-8")
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(text).render(places=places, **values)


def _editor() -> YAML:
    """It keeps comments, order and quoting."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _text(document: Any) -> str:
    text = io.StringIO()
    _editor().dump(document, text)
    return text.getvalue()


def edited_graph(text: str, unroll: int | None, level: Level | None) -> str:
    """Only the variables change, so stages and dependencies that the user added stay."""
    try:
        graph = _editor().load(text)
        holders = {name: entry for entry in graph["vars"] if isinstance(entry, dict) for name in entry}
        steps, last, audited = holders["unrolled"], holders["last_unrolled"], holders["audit_level"]
    except (YAMLError, KeyError, TypeError):
        raise Refused(
            f"{places.GRAPH} is not one that `rshd init` wrote; move it away, or choose another folder"
        ) from None
    if unroll is not None:
        ends = [places.PLAN, *(places.receipts(STEP_STAGES[-1], step + 1) for step in range(unroll))]
        # DVC silently drops a key that is not text.
        steps["unrolled"] = {str(step): str(end) for step, end in enumerate(ends[:-1], start=1)}
        last["last_unrolled"] = str(ends[-1])
    if level is not None:
        audited["audit_level"] = level.value
    return _text(graph)


def preset_config(preset: str) -> Config:
    """`standard` leaves the model and the data for its user to fill in."""
    return settings.load_config(None, preset, ["model.name=MODEL", "data.train=FILE"] if preset == "standard" else [])


def graph(preset: str, unroll: int | None = None, level: Level | None = None) -> str:
    config = preset_config(preset)
    return edited_graph(
        _render("graph.yaml.j2", stages=STEP_STAGES, curves=figures.CURVES),
        min(config.steps, DEFAULT_UNROLL) if unroll is None else unroll,
        level or (Level.UPDATES if config.task == "diagnostic" else Level.RULES),
    )


def params(preset: str) -> str:
    """The preset with defaults spelt out, since `dvc exp run -S` only changes keys that the file has."""
    config = preset_config(preset)
    document = _editor().load(settings.read_text(settings.preset_path(preset)))
    values = config.model_dump(mode="json")
    for section in _SWEPT[config.task]:
        for key, value in values[section].items():
            if isinstance(value, int | float | str):
                document.setdefault(section, {}).setdefault(key, value)
    return _text(document)


def workflow(requirement: str) -> str:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return _render("workflow.yml.j2", requirement=requirement, python=python)
