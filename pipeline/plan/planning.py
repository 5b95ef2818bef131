"""From a config to a new run folder. Whatever can be refused is refused before the folder exists."""

import logging
import os
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from rshd import __version__
from rshd.plan import base_model, settings
from rshd.plan.chat_format import describe
from rshd.plan.data_sets import load_sets
from rshd.plan.held_out import HeldOut
from rshd.plan.parent import ancestors, check_parent, inherited_files, matched_steps
from rshd.receipts import codec, digests, history, layout, source, store
from rshd.receipts.machine import without_model
from rshd.receipts.run import Run
from rshd.schemas import rules
from rshd.schemas.config import Config
from rshd.schemas.data import DataOrigin
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.schemas.statements import Plan, Source
from rshd.stages.tasks.workers.pool import Workers

_log = logging.getLogger(__name__)

PROMPTS = "prompts/"


def code_paths(config: Config) -> dict[str, Path]:
    """Our package and the user's graders, by their names in a run's source."""
    from rshd.stages.tasks.graders.grader import source_files

    paths = source.package_files()
    if config.task == "text":
        graders = {one.grader or config.grader for one in config.sources.values()}
        paths |= source.user_files("graders/", (path for name in graders for path in source_files(name)))
    return paths


def workspace() -> Path:
    """The main workspace, even while DVC runs an experiment in a temporary copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def runs_folder() -> Path:
    return workspace() / "runs"


def _prompt_files(config: Config) -> dict[str, Path]:
    named = {key: value for key, value in config.prompts if isinstance(value, str) and "\n" not in value}
    return {key: Path(value) for key, value in named.items() if value.endswith((".txt", ".j2")) and "{{" not in value}


def resolve(config: Config) -> Config:
    """The config as a plan stores it: prompt files read, and precision and matched steps filled in."""
    values = config.model_dump()
    values["model"]["precision"] = config.precision
    values["prompts"] |= {key: settings.read_text(path).strip() for key, path in _prompt_files(config).items()}
    if config.method.match_tokens:
        values["steps"] = matched_steps(Run(config.method.match_tokens))
    return settings.validate(Config, values, "settings")


def _refuse_trained_on(held_out: HeldOut, parent: Run | None) -> None:
    held_out.refuse_planned()
    line = ancestors(parent, lambda child: [Path(child.config.parent or "")]) if parent else []
    for ancestor in line:
        held_out.refuse_recorded(ancestor)
    if line and line[-1].plan.parent:
        _log.warning(f"The parent of {line[-1].path} is not at hand, so it may have trained on held-out problems.")


def _text_inputs(
    config: Config,
    folder: Path,
    problems: Mapping[str, Sequence[Problem]],
    origins: Mapping[str, DataOrigin],
    parent: Run | None,
) -> dict[str, store.Content]:
    from rshd.stages.tasks.chat import Chat
    from rshd.stages.tasks.graders.grader import Grader
    from rshd.stages.tasks.prompts import TextPrompter, check_fit

    tokenizer, chat_format = describe(folder)
    prompter = TextPrompter(Chat(tokenizer, chat_format), config)
    prompter.check()
    with Workers() as workers:
        for name, origin in origins.items():
            try:
                Grader(origin.grader, config.grading, workers).check(problems[name])
            except Refused as error:
                raise Refused(f"{config.sources[name].path}: {error}") from None
    check_fit(prompter, problems)
    if config.data.eval:
        _refuse_trained_on(HeldOut(config, problems, prompter), parent)
    return {layout.TOKENIZER: tokenizer, layout.CHAT: codec.encode(chat_format)}


def start(requested: Config, out: Path | None = None, key: str | None = None) -> Run:
    """Write the plan of a new run, by default in `runs/`."""
    from rshd.plan.disk import check_disk

    run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    out = out or runs_folder() / run_id
    store.refuse_existing(out)
    config = resolve(requested)
    problems, origins = load_sets(config)
    paths = code_paths(config)
    paths |= {f"{source.USER}{PROMPTS}{key}.txt": path.resolve() for key, path in _prompt_files(requested).items()}
    code = {name: path.read_bytes() for name, path in paths.items()}
    files: dict[str, store.Content] = {layout.SOURCE + name: data for name, data in code.items()}
    for name, rows in problems.items():
        files[layout.problems(name)] = lines = codec.encode_lines(rows)[0]
        if len(lines) > layout.MAX_RECORDS:
            raise Refused(f"the {name} problems take more than {layout.MAX_RECORDS} bytes; set a limit on them")

    folder = base_model.locate(config.model.name, config.model.revision) if config.model.name else None
    if folder or config.device != "cpu":
        from rshd.stages.policy.load import check_model

        check_model(config, folder)
    model = base_model.identify(folder) if folder else None
    parent = Run(config.parent) if config.parent else None
    if parent:
        check_parent(config, model, parent)
        files |= inherited_files(config, parent)
    if folder:
        files |= _text_inputs(config, folder, problems, origins, parent)
        check_disk(config, folder, sum(len(problems[f"eval-{name}"]) for name in config.data.eval), out)

    provenance = history.provenance(paths, code, workspace())
    plan = Plan(
        id=run_id,
        key=key,
        time=store.now(),
        commit=provenance.commit,
        source_sha256=digests.of_files(code),
        source=Source(version=__version__, tracked=provenance.tracked, differences=provenance.differences),
        config=config,
        rules=rules.CURRENT,
        data=origins,
        model=model,
        parent=parent.seal_sha256 if parent else None,
        matched=Run(config.method.match_tokens).seal_sha256 if config.method.match_tokens else None,
        environment=without_model(config),
    )
    return store.create(out, plan, files)
