"""The README of an exported model."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

from rshd.metrics.scoring import describe_scoring, scoring
from rshd.metrics.steps import held_out_figure, step_metrics
from rshd.read import summary
from rshd.read.text import plain
from rshd.receipts.run import Run

_CARD = """\
---
library_name: {library}
tags: [rshd]
{base}---

# {title}

{usage}

## Origin

The seal is the SHA-256 of the run's `receipt.json`. With that run, `rshd audit` checks how these weights came about.

{origin}

## What the run claims

The export checked that the run's files are whole. It did not check these figures.

{claims}
"""
_MERGED = """\
    model = transformers.{loader}.from_pretrained(FOLDER)

The weights are {dtype}. Loading them in 16 bits rounds away part of a small update."""
_ADAPTER = """\
    model = peft.PeftModel.from_pretrained(base_model, FOLDER)

Merging the adapter into a 16-bit base model rounds away part of a small update."""


@dataclass(frozen=True)
class Chosen:
    seed: int
    step: int
    best: bool
    """It was chosen by its held-out score."""


def hub_name(run: Run) -> str | None:
    name, model = run.config.model.name, run.plan.model
    return name if name and model and model.revision and not Path(name).expanduser().is_absolute() else None


def _verbatim(lines: list[str]) -> str:
    """An indented block, which no text inside it can end."""
    return textwrap.indent(plain("\n".join(lines)), "    ")


def _scores(run: Run, chosen: Chosen) -> list[str]:
    before, after = (step_metrics(run, chosen.seed, step) or {} for step in (0, chosen.step))
    said = []
    for name in run.config.data.eval:
        figure = summary.held_out_score(run, chosen.seed, name)
        if (found := held_out_figure(after, name, figure)) is not None:
            title, first = (
                "Pass rate" if figure == "pass_rate" else "Mean reward",
                held_out_figure(before, name, figure),
            )
            said.append(f"{title} on the held-out set {name}: {first:.3f} before training, {found:.3f} after.")
    if chosen.best:
        said.append("This step was chosen for that score, which therefore flatters it.")
    return said or ["These weights were not evaluated." if run.config.data.eval else "The run had no held-out set."]


def card(run: Run, chosen: Chosen, adapter: bool, dtype: str, loader: str) -> str:
    plan, config, facts, hub = run.plan, run.config, summary.facts(run), hub_name(run)
    origin = {
        "seal": facts["seal_sha256"] or "none, since the run is unfinished",
        "content": facts["content_sha256"],
        "commit": f"{plan.commit or 'none'}{' (dirty)' if plan.commit and plan.source.differences else ''}",
        "source": plan.source_sha256,
        # A card gets uploaded, so a local model is named without the folders above it.
        "base model": hub or Path(config.model.name or "").name,
        "base revision": plan.model and plan.model.revision,
        "base SHA-256": plan.model and plan.model.sha256,
        "parent's seal": plan.parent,
        "training": f"arm {config.method.arm}, seed {chosen.seed}, {chosen.step} step(s), {config.precision}",
    }
    return _CARD.format(
        library="peft" if adapter else "transformers",
        base=f"base_model: {json.dumps(hub)}\n" if hub else "",
        title=f"{'Adapter' if adapter else 'Model'} from the rshd run {plan.id}",
        usage=_ADAPTER if adapter else _MERGED.format(dtype=dtype, loader=loader),
        origin=_verbatim([f"{name:14}{value}" for name, value in origin.items() if value]),
        claims=_verbatim([*_scores(run, chosen), *describe_scoring(scoring(config)), *facts["remarks"]]),
    )
