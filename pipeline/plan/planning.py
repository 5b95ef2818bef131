"""From a config to a new run folder. Whatever can be refused is refused before the folder exists."""

import logging
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from rshd import __version__
from rshd.plan import adapter, base_model, settings
from rshd.plan.data_sets import load_sets
from rshd.plan.held_out import HeldOut
from rshd.plan.parent import ancestors, check_parent, inherited_files, matched_steps, steps_before
from rshd.receipts import codec, digests, history, layout, source, store
from rshd.receipts.machine import without_model
from rshd.receipts.run import Run
from rshd.schemas import rules
from rshd.schemas.config import Config
from rshd.schemas.data import DataOrigin
from rshd.schemas.errors import Refused
from rshd.schemas.graders import Graders, deciding, labelled
from rshd.schemas.problem import Problem
from rshd.schemas.statements import Plan, Source
from rshd.stages.tasks.graders.sources import source_files
from rshd.stages.tasks.interface import TRAIN
from rshd.stages.tasks.workers.pool import Workers

_log = logging.getLogger(__name__)

_SHOWN_END = 200
# A prompt's text would not look like this: one word with a file's extension, or any line that ends in these two.
_FILE_NAME = re.compile(r"[^\s{}]+\.[A-Za-z]\w{0,7}|[^\n{}]+\.(txt|j2)")


def code_paths(config: Config) -> dict[str, Path]:
    """Our package and the user's functions, by their names in a run's source."""
    used = (path for name in config.user_functions for path in source_files(name))
    return source.package_files() | source.user_files(source.GRADERS, used)


def workspace() -> Path:
    """The main workspace, even while DVC runs an experiment in a temporary copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def runs_folder() -> Path:
    return workspace() / "runs"


def _prompt_files(config: Config) -> dict[str, Path]:
    texts = {key: value for key, value in config.prompts if isinstance(value, str)}
    return {
        key: Path(text).expanduser()
        for key, text in texts.items()
        if _FILE_NAME.fullmatch(text) or (re.search("[./]", text) and os.path.isfile(text))  # noqa: PTH113 (any text)
    }


def resolve(config: Config) -> Config:
    """The config as a plan stores it: prompt files read, and all that follows from other settings filled in."""
    values = config.model_dump()
    values |= steps_before(config, Run(config.parent).config if config.parent else None)
    if config.trains:
        # So that the size of a pilot is no difference between trainings.
        values["pilot"] = {}
    values["model"]["precision"] = config.precision
    values["prompts"] |= {key: settings.read_text(path).strip() for key, path in _prompt_files(config).items()}
    if config.model.adapter:
        values["model"] |= adapter.shape(Path(config.model.adapter).expanduser())
    if config.method.match_tokens:
        values["steps"] = matched_steps(Run(config.method.match_tokens))
    return settings.validate(Config, values, "settings")


def refuse_unclear_pass(config: Config, trained_by: Graders) -> None:
    if config.method.round_numbers and deciding(trained_by, config.grading.pass_by) is None:
        raise Refused(
            "notes rest on pass or fail, and the grader has several items. Set grading.pass_by to the one that "
            f"decides ({', '.join(labelled(trained_by))}), or train on the rewards alone with method.arm=grpo"
        )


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
    from rshd.plan.chat_format import describe
    from rshd.stages.tasks.chat import Chat
    from rshd.stages.tasks.graders.grader import Setting
    from rshd.stages.tasks.judge import TextJudge
    from rshd.stages.tasks.prompts import TextPrompter, check_fit

    refuse_unclear_pass(config, origins[TRAIN].grader)
    tokenizer, chat_format = describe(folder, config.sampling.stop_ids)
    prompter = TextPrompter(Chat(tokenizer, chat_format), config)
    prompter.check()
    with Workers() as workers:
        judge = TextJudge({name: origin.grader for name, origin in origins.items()}, config, workers, Setting())
        for name in origins:
            try:
                judge.grader(name).check(problems[name])
            except Refused as error:
                raise Refused(f"{config.sources[name].path}: {error}") from None
        if screen := judge.own_screen():
            screen.check(problems[TRAIN])
    check_fit(prompter, problems)
    if config.data.eval:
        _refuse_trained_on(HeldOut(config, problems, prompter), parent)
    (first,) = prompter.decode([prompter.plain(problems[TRAIN][0].question)])
    shown = first if len(first) <= 2 * _SHOWN_END else f"{first[:_SHOWN_END]} [...] {first[-_SHOWN_END:]}"
    _log.info(f"The model sees the first problem as {shown!r}")
    size = f"{config.steps} step(s) of {config.problems_per_step} problem(s)"
    _log.info(f"{size}, with up to {config.sampling.max_tokens} tokens a response.")
    files: dict[str, store.Content] = {layout.TOKENIZER: tokenizer, layout.CHAT: codec.encode(chat_format)}
    return files | ({layout.ADAPTER: adapter.tensors(config, folder)} if config.model.adapter else {})


def start(requested: Config, out: Path | None = None, key: str | None = None) -> Run:
    """Write the plan of a new run, by default in `runs/`."""
    from rshd.plan.disk import check_disk

    run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    out = out or runs_folder() / run_id
    store.refuse_existing(out)
    config = resolve(requested)
    problems, origins = load_sets(config)
    paths = code_paths(config)
    paths |= {f"{source.PROMPTS}{key}.txt": path.resolve() for key, path in _prompt_files(requested).items()}
    code = {name: path.read_bytes() for name, path in paths.items()}
    private = [name for name in code if name.startswith(source.USER) and not history.is_tracked(paths[name])]
    files: dict[str, store.Content] = {layout.SOURCE + name: code[name] for name in code if name not in private}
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
        source=Source(
            version=__version__,
            tracked=provenance.tracked,
            differences=provenance.differences,
            uncopied={name: digests.of_bytes(code[name]) for name in sorted(private)},
        ),
        config=config,
        rules=rules.CURRENT,
        data=origins,
        model=model,
        parent=parent.seal_sha256 if parent else None,
        matched=Run(config.method.match_tokens).seal_sha256 if config.method.match_tokens else None,
        environment=without_model(config),
    )
    return store.create(out, plan, files)
