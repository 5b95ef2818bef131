"""The two statements at the top of the page: what the runs claim, and how far that was checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rshd.compare.comparison import Comparison, Contrast, Finding, compare
from rshd.metrics.held_out import PREFIX
from rshd.report.evidence import Examined
from rshd.report.series import Series
from rshd.schemas.audit import Level
from rshd.schemas.errors import Refused

_FINDINGS = {
    Finding.HIGHER: "is higher than",
    Finding.LOWER: "is lower than",
    Finding.NO_EVIDENCE: "shows no evidence of a difference from",
    Finding.NO_VERDICT: "has no verdict against",
}
_DEPTHS = (
    "The files match their receipts. That alone leaves the figures as claims.",
    "Prompts, grades, admissions, losses and metrics follow from the records. "
    "That the model produced the records was not checked in full.",
    "Every token came from its step's policy. The weight updates were not checked in full.",
    "Every token and weight follows from the run's own plan.",
)


@dataclass(frozen=True)
class Statement:
    headline: str
    detail: str
    tone: Literal["plain", "good", "open", "bad"] = "plain"


def compared(examined: Sequence[Examined]) -> Comparison | str:
    """Or why there is no comparison."""
    if len(examined) == 1:
        return "One run cannot show whether notes helped. Report it together with a control, such as GRPO."
    if withheld := [one.name for one in examined if not one.run]:
        return f"No comparison: the figures of {', '.join(withheld)} are withheld."
    try:
        return compare([one.run for one in examined if one.run])
    except Refused as refusal:
        reason = str(refusal)
        for one in sorted(examined, key=lambda one: -len(str(one.run and one.run.path))):
            reason = reason.replace(str(one.run.path), one.name) if one.run else reason
        return f"No comparison: {reason}"


def metric_title(metric: str) -> str:
    if metric.startswith(PREFIX):
        return f"held-out pass rate ({metric.split('.')[1]})"
    return "training pass rate"


def points(share: float) -> str:
    return f"{100 * share:+.1f}".replace("-", "−")


def _clause(found: Contrast) -> str:
    interval = "" if found.low is None or found.high is None else f", {points(found.low)} to {points(found.high)}"
    return f"{_FINDINGS[found.verdict]} {found.baseline} ({points(found.difference)} points{interval})"


def _sentence(contrasts: Sequence[Contrast]) -> str:
    return f"On {metric_title(contrasts[0].metric)}, {contrasts[0].arm} {'; it '.join(map(_clause, contrasts))}."


def _alone(series: Series) -> str:
    if not series.sealed:
        return "The run is unfinished, so it claims nothing yet."
    sentences = [
        f"Held-out pass rate ({name}) went from {before:.1%} to {after:.1%}."
        for name in series.config.data.eval
        if (before := series.mean(f"{PREFIX}{name}.pass_rate_before")) is not None
        and (after := series.mean(f"{PREFIX}{name}.pass_rate")) is not None
    ]
    training = "" if (rate := series.mean("pass_rate")) is None else f"Training pass rate was {rate:.1%}. "
    return " ".join(sentences) or f"{training}No held-out set was evaluated, so no gain is claimed."


def claimed(examined: Sequence[Examined], series: Sequence[Series], comparison: Comparison | str) -> Statement:
    if any(one.failure for one in examined):
        return Statement(
            "No result can be taken from a run that failed a check.", str(comparison) * (len(examined) > 1)
        )
    if not series:
        return Statement("This release cannot read what is claimed.", "")
    if isinstance(comparison, str):
        return Statement(_alone(series[0]) if len(series) == 1 else "These runs cannot be compared.", comparison)
    leading = [one for one in comparison.contrasts if one.arm is comparison.arms[0].arm]
    metrics = dict.fromkeys(one.metric for one in leading)
    sentences = [_sentence([one for one in leading if one.metric == metric]) for metric in metrics]
    seeds = len(comparison.arms[0].seeds)
    detail = f"Paired over {seeds} seeds, with 95% intervals." if seeds > 1 else "One seed gives no interval."
    return Statement(" ".join(sentences), detail)


def checked(examined: Sequence[Examined]) -> Statement:
    """Of several runs, the weakest decides. The page puts each run's own verdict below this."""
    if failed := sum(one.failure is not None for one in examined):
        which = "This run" if len(examined) == 1 else f"{failed} of {len(examined)} runs"
        return Statement(f"{which} failed a check.", "", "bad")
    depth = min(one.depth for one in examined)
    weakest = ", ".join(one.name for one in examined if one.depth == depth)
    if depth == 0:
        return Statement(f"Unfinished, or made by a later release: {weakest}.", "", "open")
    scope = "" if all(one.depth == depth for one in examined) else f": {weakest}"
    headline = (
        "Only the files were checked in full" if depth == 1 else f"Audited to the level “{list(Level)[depth - 1]}”"
    )
    return Statement(f"{headline}{scope}.", _DEPTHS[depth - 1], "good" if depth > 1 else "open")


def commit_state(examined: Sequence[Examined]) -> str:
    named = [(one, one.run.plan) for one in examined if one.run and one.run.plan.commit]
    if not named:
        return ""
    if any(plan.source.differences for _, plan in named):
        return "dirty"
    return "verified" if all("commit" in one.verified for one, _ in named) else "not verified"


def remarks(series: Sequence[Series], comparison: Comparison | str) -> dict[str, str]:
    """Each remark once, with the arms or runs that it is about; with none if it is about all."""
    scopes = {}
    for remark in (remark for one in series for member in one.members for remark in member.remarks):
        names = []
        for one in series:
            saying = [member.name for member in one.members if remark in member.remarks]
            names += [one.label] if len(saying) == len(one.members) else saying
        scopes[remark] = "" if names == [one.label for one in series] else ", ".join(names)
    return scopes | dict.fromkeys(() if isinstance(comparison, str) else comparison.remarks, "")


def axis(comparison: Comparison | str) -> tuple[float, float]:
    """One scale for every interval, with some room on both sides of zero."""
    contrasts = () if isinstance(comparison, str) else comparison.contrasts
    ends = [-0.02, 0.02, *(end or 0.0 for one in contrasts for end in (one.low, one.difference, one.high))]
    return min(ends), max(ends)
