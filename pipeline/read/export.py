"""A step's weights as a folder that transformers loads."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rshd.audit.files.integrity import refuse_damaged
from rshd.metrics.steps import finished_steps, held_out_figure
from rshd.plan import base_model
from rshd.read import summary
from rshd.read.model_card import Chosen, card, hub_name
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.receipts.store import refuse_inside_run
from rshd.schemas.errors import Refused
from rshd.train.policy_spec import PolicySpec
from rshd.train.task import stored_prompter
from rshd.train.weight_history import WeightHistory

if TYPE_CHECKING:
    from torch import Tensor


def _chosen_seed(run: Run, seed: int | None) -> int:
    seeds = run.config.seeds
    if seed is None and len(seeds) == 1:
        return seeds[0]
    if seed is None or seed not in seeds:
        raise Refused(f"{run.path} has the seeds {list(seeds)}; choose one with --seed")
    return seed


def _best_step(run: Run, seed: int) -> int:
    """By the held-out score. Of equals, the latest."""
    if len(run.config.data.eval) != 1:
        raise Refused("--step best needs a run with exactly one held-out set; choose a step with --step N")
    (name,) = run.config.data.eval
    figure = summary.held_out_score(run, seed, name)
    scores = {step: held_out_figure(one, name, figure) for step, one in enumerate(finished_steps(run, seed)) if step}
    ranked = sorted((score, step) for step, score in scores.items() if score is not None)
    if not ranked:
        raise Refused(f"--step best: {run.path} has evaluated no trained weights; choose a step with --step N")
    return ranked[-1][1]


def _chosen(run: Run, seed: int | None, step: str | None) -> Chosen:
    seed = _chosen_seed(run, seed)
    done = sum(run.has(layout.update_slot(seed, number)) for number in range(1, run.config.steps + 1))
    if step == "best":
        return Chosen(seed, _best_step(run, seed), True)
    if step is None and not run.sealed:
        raise Refused(
            f"{run.path} is unfinished; finish it with `rshd resume`, or export one of its {done} step(s) with --step"
        )
    if step is not None and not (step.isdecimal() and len(step) < 9 and 1 <= int(step) <= done):
        raise Refused(f"--step: expected best, or a number from 1 to {done}, found {step}")
    return Chosen(seed, int(step or done), False)


def _parameters(run: Run, chosen: Chosen, base: Path) -> "Mapping[str, Tensor]":
    """From the step's checkpoint, or else trained again from the one before it."""
    from rshd.stages.policy.train import weights
    from rshd.stages.policy.train.trainer import trained_weights

    if kept := run.checkpoint(layout.update_slot(chosen.seed, chosen.step)):
        return trained_weights(weights.load(kept))
    if not run.current:
        raise Refused(f"step {chosen.step} has no checkpoint, and this release cannot repeat it; choose one that has")
    import torch

    config = run.config if torch.cuda.is_available() else run.config.model_copy(update={"device": "cpu"})
    spec = PolicySpec(config, run.plan.model, run.chat_format.stop_ids, base)
    return WeightHistory(run, spec).after(chosen.seed, chosen.step).policy.parameters


def _save(run: Run, chosen: Chosen, base: Path, adapter: bool, folder: Path) -> None:
    import torch
    from transformers import AutoTokenizer, GenerationConfig

    from rshd.stages.policy.model.architectures import MULTIMODAL
    from rshd.stages.policy.model.pretrained import trained_model

    # Never below float32: a step of 1e-5 is far smaller than the spacing of bfloat16 weights.
    config, dtype = run.config, "float64" if run.config.precision == "float64" else "float32"
    model = trained_model(config, base, _parameters(run, chosen, base), getattr(torch, dtype))
    tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=False)
    if adapter:
        settings, hub = model.peft_config["default"], hub_name(run)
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
    loader = "AutoModelForImageTextToText" if model.config.model_type in MULTIMODAL else "AutoModelForCausalLM"
    (folder / "README.md").write_text(card(run, chosen, adapter, dtype, loader), encoding="utf-8")
    # safetensors makes its files private, whatever the umask.
    for path in folder.glob("*.safetensors"):
        shutil.copymode(folder / "README.md", path)


def export(
    run: Run,
    out: Path,
    *,
    seed: int | None = None,
    step: str | None = None,
    adapter: bool = False,
    model: Path | None = None,
) -> None:
    """`model` is the base model's folder, if it no longer lies where the run found it."""
    from safetensors import SafetensorError

    if os.path.lexists(out):
        raise Refused(f"{out} exists; choose a new folder")
    refuse_inside_run(out)
    if run.plan.model is None:
        raise Refused(f"{run.path} is a diagnostic, which trains no language model; export a text run")
    run.refuse_pilot("exported")
    if adapter and run.config.model.tuning == "full":
        raise Refused(f"{run.path} trained all weights, so it has no adapter; leave out --adapter")
    if model and not model.is_dir():
        raise Refused(f"--model: there is no folder {model}")
    refuse_damaged(run.path)
    chosen = _chosen(run, seed, step)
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
            _save(run, chosen, base, adapter, staged)
        except SafetensorError as error:
            raise Refused(f"cannot write the weights to {out} ({error}); make room there") from None
        staged.rename(out)
