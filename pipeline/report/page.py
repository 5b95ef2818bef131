"""One HTML file that needs no network and runs no script but its own."""

import base64
import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from rshd import __version__
from rshd.read.text import number, plain
from rshd.receipts.store import refuse_inside_run
from rshd.report import verdict
from rshd.report.charts import SMOOTHED_FROM, WINDOW, charts
from rshd.report.evidence import Examined, examine
from rshd.report.notes import PICKED_FACTOR, pack_notes
from rshd.report.series import gather
from rshd.schemas.errors import Refused

# How templates/page.html begins. Only a file that begins so is ever replaced.
_OPENING = b"<!doctype html>\n<!-- rshd report -->"


def _refuse_target(out: Path) -> None:
    refuse_inside_run(out)
    if out.is_file():
        with out.open("rb") as file:
            if file.read(len(_OPENING)) == _OPENING:
                return
    if out.exists():
        raise Refused(f"{out} exists and is not a report, so it is left alone; choose a new file name")


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rshd.report"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=lambda share: "–" if share is None else f"{share:.1%}",
        points=verdict.points,
        whole=lambda number: f"{number:,.0f}",
        heading=lambda name: name.replace("_", " ").capitalize(),
        number=number,
        score=verdict.score,
        metric_title=verdict.metric_title,
        settings=lambda config: json.dumps(config.model_dump(mode="json"), indent=2, ensure_ascii=False),
        leaf=lambda name: Path(name).name if Path(name).is_absolute() else name,
    )
    return environment


def _render(examined: Sequence[Examined], full: bool) -> Iterator[str]:
    series, comparison = gather(examined), verdict.compared(examined)
    members = [member for one in series for member in one.members]
    assets = files("rshd.report") / "templates"
    script = (assets / "notes.js").read_text(encoding="utf-8")
    return (
        _environment()
        .get_template("page.html")
        .generate(
            version=__version__,
            examined=examined,
            series=series,
            members={member.name: member for member in members},
            comparison=None if isinstance(comparison, str) else comparison,
            claimed=verdict.claimed(examined, series, comparison),
            checked=verdict.checked(examined),
            commit_state=verdict.commit_state(examined),
            remarks=verdict.remarks(series, comparison),
            axis=verdict.axis(comparison),
            charts=charts(series),
            smoothing=(WINDOW, SMOOTHED_FROM),
            notes=pack_notes(members, full),
            picked_factor=PICKED_FACTOR,
            style=Markup((assets / "style.css").read_text(encoding="utf-8")),
            script=Markup(script),
            script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def write_report(folders: Sequence[Path], out: Path, *, audits: Sequence[Path] = (), full: bool = False) -> list[str]:
    """Returns a line for each run that failed a check."""
    _refuse_target(out)
    examined, out = examine(folders, audits), out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        staged = Path(scratch, "report.html")
        with staged.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(_render(examined, full))
        staged.replace(out)
    return [f"{one.name} failed check {check.number}: {check.message}" for one in examined if (check := one.failure)]
