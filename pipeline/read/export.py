"""A sealed run's final weights as a folder that transformers loads."""

import json
import os
import shutil
import tempfile
import textwrap
from pathlib import Path

from rshd.audit.files.integrity import refuse_damaged
from rshd.metrics.scoring import describe_scoring, scoring
from rshd.metrics.steps import held_out_figure
from rshd.plan import base_model
from rshd.plan.parent import final_checkpoint
from rshd.read.text import plain
from rshd.receipts.run import Run
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.errors import Refused
from rshd.train.task import stored_prompter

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
    model = transformers.AutoModelForCausalLM.from_pretrained(FOLDER)

The weights are {dtype}. Loading them in 16 bits rounds away part of a small update."""
_ADAPTER = """\
    model = peft.PeftModel.from_pretrained(base_model, FOLDER)

Merging the adapter into a 16-bit base model rounds away part of a small update."""


def _chosen_seed(run: Run, seed: int | None) -> int:
    seeds = run.config.seeds
    if seed is None and len(seeds) == 1:
        return seeds[0]
    if seed is None or seed not in seeds:
        raise Refused(f"{run.path} has the seeds {list(seeds)}; choose one with --seed")
    return seed


def _hub_name(run: Run) -> str | None:
    name, model = run.config.model.name, run.plan.model
    return name if name and model and model.revision and not Path(name).expanduser().is_absolute() else None


def _verbatim(lines: list[str]) -> str:
    """An indented block, which no text inside it can end."""
    return textwrap.indent(plain("\n".join(lines)), "    ")


def _card(run: Run, seed: int, adapter: bool, dtype: str) -> str:
    plan, config, metrics, hub = run.plan, run.config, run.seal.seeds[str(seed)], _hub_name(run)
    origin = {
        "seal": run.seal_sha256,
        "content": run.seal.content_sha256,
        "commit": f"{plan.commit or 'none'}{' (dirty)' if plan.commit and plan.source.differences else ''}",
        "source": plan.source_sha256,
        # A card gets uploaded, so a local model is named without the folders above it.
        "base model": hub or Path(config.model.name or "").name,
        "base revision": plan.model and plan.model.revision,
        "base SHA-256": plan.model and plan.model.sha256,
        "parent's seal": plan.parent,
        "training": f"arm {config.method.arm}, seed {seed}, {config.steps} step(s), {config.precision}",
    }
    rates = [
        f"Pass rate on the held-out set {name}: {held_out_figure(metrics, name, 'pass_rate_before'):.3f} before "
        f"training, {held_out_figure(metrics, name, 'pass_rate'):.3f} after."
        for name in config.data.eval
    ]
    return _CARD.format(
        library="peft" if adapter else "transformers",
        base=f"base_model: {json.dumps(hub)}\n" if hub else "",
        title=f"{'Adapter' if adapter else 'Model'} from the rshd run {plan.id}",
        usage=_ADAPTER if adapter else _MERGED.format(dtype=dtype),
        origin=_verbatim([f"{name:14}{value}" for name, value in origin.items() if value]),
        claims=_verbatim(
            [*(rates or ["The run had no held-out set."]), *describe_scoring(scoring(config)), *run.seal.remarks]
        ),
    )


def _save(run: Run, seed: int, base: Path, adapter: bool, folder: Path) -> None:
    import torch
    from transformers import AutoTokenizer, GenerationConfig

    from rshd.stages.policy.model.pretrained import trained_model
    from rshd.stages.policy.train import weights
    from rshd.stages.policy.train.trainer import trained_weights

    # Never below float32: a step of 1e-5 is far smaller than the spacing of bfloat16 weights.
    config, dtype = run.config, "float64" if run.config.precision == "float64" else "float32"
    parameters = trained_weights(weights.load(final_checkpoint(run, seed)))
    model = trained_model(config, base, parameters, getattr(torch, dtype))
    tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    if adapter:
        settings, hub = model.peft_config["default"], _hub_name(run)
        settings.base_model_name_or_path = hub or str(base.resolve())
        settings.revision = run.plan.model.revision if hub and run.plan.model else None
        # Left to decide, peft asks the hub whether the vocabulary changed.
        model.save_pretrained(folder, save_embedding_layers=False)
    else:
        model = model.merge_and_unload() if config.model.tuning == "lora" else model
        # As the run sampled. The base model's own top-k, top-p and penalties were never used.
        model.generation_config = GenerationConfig(
            do_sample=True,
            temperature=config.sampling.temperature,
            top_k=0,
            max_new_tokens=config.sampling.max_tokens,
            bos_token_id=tokenizer.bos_token_id,
            pad_token_id=tokenizer.pad_token_id,
            eos_token_id=list(stored_prompter(run).stop_ids),
        )
        model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text(_card(run, seed, adapter, dtype), encoding="utf-8")
    # safetensors makes its files private, whatever the umask.
    for path in folder.glob("*.safetensors"):
        shutil.copymode(folder / "README.md", path)


def export(run: Run, out: Path, *, seed: int | None = None, adapter: bool = False, model: Path | None = None) -> None:
    """`model` is the base model's folder, if it no longer lies where the run found it."""
    from safetensors import SafetensorError

    if os.path.lexists(out):
        raise Refused(f"{out} exists; choose a new folder")
    refuse_inside_run(out)
    if run.plan.model is None:
        raise Refused(f"{run.path} is a diagnostic, which trains no language model; export a text run")
    if not run.sealed:
        raise Refused(f"{run.path} is unfinished; finish it with `rshd resume`")
    if adapter and run.config.model.tuning == "full":
        raise Refused(f"{run.path} trained all weights, so it has no adapter; leave out --adapter")
    if model and not model.is_dir():
        raise Refused(f"--model: there is no folder {model}")
    seed = _chosen_seed(run, seed)
    refuse_damaged(run.path)
    try:
        base = base_model.planned(run.config, run.plan.model, model)
    except Refused as error:
        raise Refused(f"{error}. Give the base model's folder with --model.") from None
    if base is None:
        raise Refused(f"{run.path} names no base model")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        staged = Path(scratch, "model")
        try:
            _save(run, seed, base, adapter, staged)
        except SafetensorError as error:
            raise Refused(f"cannot write the weights to {out} ({error}); make room there") from None
        staged.rename(out)
