"""The manual's commands run, its links lead somewhere, and its tables name what exists."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from harness import ROOT

from rshd.cli.app import build_app
from rshd.plan import planning, settings
from rshd.plan.changes import flatten
from rshd.plan.other_trainers import TABLE
from rshd.schemas.criteria import Acceptance
from rshd.schemas.data import DataSource

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.M | re.S)


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@having("console")
def test_console_blocks_run(page, repository):
    lines = [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ex", "-c", "\n".join(lines)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@having("python")
def test_python_blocks_run(page, repository):
    scope = {}
    exec("\n".join(blocks(page, "python")), scope)
    assert len(scope) > 1


@having("sh")
def test_commands_too_slow_to_run_still_parse(page):
    group = typer.main.get_command(build_app())
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|&& |-m )rshd ([^\n&|>]+)", script, re.M):
        name, *arguments = shlex.split(line, comments=True)
        given = group.commands[name].make_context(name, arguments).params
        if name == "run" and not given["params"]:
            assert settings.load_config(None, given["preset"], given["set_"] or ())
    for script_path in re.findall(r"python (benchmarks/\S+\.py)", text(page)):
        assert (ROOT / script_path).is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text(page), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_readmes_digest_is_that_of_make_repro(diagnostic_run):
    project, default = settings.load_config(ROOT / "params.yaml"), settings.load_config()
    assert planning.resolve(project) == planning.resolve(default)
    assert re.findall(r"\b[0-9a-f]{64}\b", text(ROOT / "README.md")) == [diagnostic_run.seal.content_sha256]


def first_column(tables):
    return {name for cell in re.findall(r"^\| (`.*?) \|", tables, re.M) for name in re.findall(r"`([\w.]+)`", cell)}


def test_every_setting_and_named_metric_is_listed(text_run):
    sources, _, metrics = text(ROOT / "docs/configuration.md").partition("## Metrics")
    sources += text(ROOT / "docs/data.md").partition("## Settings")[2].partition("\n## ")[0]
    keys = {key for key, _ in flatten(settings.load_config().model_dump())} | {"data.eval", *DataSource.model_fields}
    assert first_column(sources) == keys
    assert first_column(metrics) <= set(text_run.seal.seeds["42"])


def test_the_gates_example_criteria_parse(tmp_path):
    (tmp_path / "a.yaml").write_text(blocks(ROOT / "docs/gate.md", "yaml")[0])
    assert len(settings.validate(Acceptance, settings.read_mapping(tmp_path / "a.yaml"), "example").criteria) == 4


def test_the_table_of_other_trainers_settings_is_the_codes():
    rows = [
        line[2:-2].split(" | ") for line in text(ROOT / "docs/recipes.md").partition("|---|---|---|\n")[2].splitlines()
    ]
    named = [(ours, *(tuple(re.findall("`(.*?)`", cell)) for cell in theirs)) for ours, *theirs in rows]
    assert named == [
        (ours, trl, tuple(one.removeprefix("actor_rollout_ref.") for one in verl)) for ours, trl, verl in TABLE
    ]
