"""The two statements at the top of the page: what the runs claim, and how far that was checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rshd.compare.comparison import Comparison, Contrast, Finding, compare
from rshd.metrics.held_out import PREFIX
from rshd.read import pilot_wording
from rshd.read.pilot import findings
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
        if (run := examined[0].run) and run.sealed and not run.config.trains:
            return " ".join(pilot_wording.conclusion(findings(run)))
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
    figure = "mean reward" if metric.endswith("reward_mean") else "pass rate"
    return f"held-out {figure} ({metric.split('.')[1]})" if metric.startswith(PREFIX) else f"training {figure}"


def points(difference: float, metric: str = "pass_rate") -> str:
    """Of a share in points; of a reward as it is."""
    return (f"{difference:+.3g}" if metric.endswith("reward_mean") else f"{100 * difference:+.1f}").replace("-", "−")


def score(value: float | None, metric: str) -> str:
    return "–" if value is None else f"{value:.3g}" if metric.endswith("reward_mean") else f"{value:.1%}"


def _clause(found: Contrast) -> str:
    ends = [points(end, found.metric) for end in (found.low, found.high) if end is not None]
    size = points(found.difference, found.metric) + ("" if found.metric.endswith("reward_mean") else " points")
    return f"{_FINDINGS[found.verdict]} {found.baseline} ({', '.join(filter(None, [size, ' to '.join(ends)]))})"


def _sentence(contrasts: Sequence[Contrast]) -> str:
    return f"On {metric_title(contrasts[0].metric)}, {contrasts[0].arm} {'; it '.join(map(_clause, contrasts))}."


def _alone(series: Series) -> str:
    if not series.sealed:
        return "The run is unfinished, so it claims nothing yet."
    sentences = [
        f"{metric_title(metric).capitalize()} went from {score(series.mean(f'{metric}_before'), metric)} "
        f"to {score(series.mean(metric), metric)}."
        for metric in (series.score_of(f"{PREFIX}{name}.") for name in series.config.data.eval)
    ]
    metric = series.score_of("")
    training = f"{metric_title(metric).capitalize()} was {score(series.mean(metric), metric)}."
    return " ".join(sentences) or f"{training} No held-out set was evaluated, so no gain is claimed."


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
