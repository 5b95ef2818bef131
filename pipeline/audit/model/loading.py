"""Check 3.1: the base model is the planned one, and the run's tokenizer and chat format are its own."""

import json
import os
import re
from pathlib import Path

from rshd.audit.options import AuditOptions
from rshd.audit.results import Unchecked, expect
from rshd.plan import base_model
from rshd.plan.chat_format import describe
from rshd.receipts import layout
from rshd.receipts.machine import without_model
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.statements import Model
from rshd.stages.policy.load import check_model
from rshd.train.policy_spec import PolicySpec

# Adapters are allocated from this number before any checkpoint can contradict it.
MAX_RANK = 1024


def _at_hand(run: Run, name: str, revision: str | None) -> Path | None:
    """A name in a stranger's plan never starts a download, and never leads to weights inside the run."""
    if name == base_model.CONTROL:
        return base_model.locate(name, None)
    if os.path.isdir(folder := os.path.expanduser(name)):  # noqa: PTH111, PTH112 (these raise on no name)
        return None if Path(folder).resolve().is_relative_to(run.path) else Path(folder)
    if not (revision and re.fullmatch(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", name, re.ASCII)):
        return None
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def _folder(run: Run, model: Model, offered: Path | str | None) -> Path:
    name = run.config.model.name or ""
    revision = model.revision if re.fullmatch("[0-9a-f]{40}", model.revision or "") else None
    folder = base_model.locate(str(offered), revision) if offered else _at_hand(run, name, revision)
    advice = f"pass --model with the folder or hub name of {name!r:.200}, whose files have SHA-256 {model.sha256}"
    if folder is None:
        raise Unchecked(advice)
    if base_model.identify(folder).sha256 != model.sha256:
        raise Unchecked(f"{folder} holds another model; {advice}")
    return folder


def _tokenizer(run: Run, folder: Path) -> tuple[int, ...]:
    try:
        tokenizer, chat = describe(folder, run.config.sampling.stop_ids)
    except Refused as error:
        raise Unchecked(str(error)) from None
    stored = run.chat_format
    expect(layout.CHAT, "the base model's", chat.model_dump(), stored.model_dump())
    if (found := run.input(layout.TOKENIZER)) != tokenizer:
        theirs, ours = run.plan.environment.libraries, without_model(run.config).libraries
        differing = [one for one in ("transformers", "tokenizers") if theirs.get(one) != ours[one]]
        try:
            expect(layout.TOKENIZER, "the base model's", json.loads(tokenizer), json.loads(found))
        except (Damaged, RecursionError, ValueError) as error:
            if differing:
                version = f"{differing[0]} {theirs.get(differing[0])!r:.40}"
                raise Unchecked(f"{error}; install {version}, which may convert it differently") from None
            raise Damaged(str(error)) from None
    return chat.stop_ids


def planned_policy(run: Run, options: AuditOptions) -> PolicySpec:
    import torch

    config, planned = run.config, run.plan.model
    device = options.device or (config.device if torch.cuda.is_available() else "cpu")
    settings = config.model.model_copy(update={"precision": config.precision})
    config = config.model_copy(update={"device": device, "model": settings, "token_budget": options.token_budget})
    check_model(config, None)
    if planned is None:
        return PolicySpec(config, None, ())
    if settings.tuning == "lora" and settings.lora_rank > MAX_RANK:
        raise Unchecked(f"the adapters' rank is {settings.lora_rank}, and an audit takes at most {MAX_RANK}")
    folder = _folder(run, planned, options.model)
    try:
        check_model(config, folder)
    except Refused as error:
        raise Unchecked(str(error)) from None
    return PolicySpec(config, planned, _tokenizer(run, folder), folder)
