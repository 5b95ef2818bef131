"""Learning curves as inline SVG. Titles and legends are left to the page, so no run's text is drawn here."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

from markupsafe import Markup
from matplotlib import style
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from rshd.metrics.held_out import PREFIX
from rshd.metrics.rewards import item_means
from rshd.report.series import Series, Training

Point = tuple[float, float]

# Drawn in these, and then given the page's own colours, which follow its theme.
_EDGE, _SOFT, _RULE = "#c5c9d0", "#5c6470", "#e9ebef"
_THEMED = {_EDGE: "var(--edge)", _SOFT: "var(--soft)", _RULE: "var(--rule)"}
_STYLE = {
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "rshd",
    "font.size": 10,
    "axes.edgecolor": _EDGE,
    "axes.labelcolor": _SOFT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _RULE,
    "xtick.color": _EDGE,
    "xtick.labelcolor": _SOFT,
    "ytick.labelcolor": _SOFT,
    "ytick.left": False,
}
# Up to this many points, each is marked, so that a line is not taken for measurements between them.
_MARKED = 12
# A step holds few problems, so a long curve is smoothed over this many points. The seeds' lines never are.
WINDOW = 5
SMOOTHED_FROM = 50


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup


def _points(training: Training, metric: str, by_tokens: bool) -> dict[int, Point]:
    """By step."""
    spent = accumulate(metrics["tokens_training"] for metrics in training.steps)
    return {
        step: (tokens if by_tokens else step, metrics[metric])
        for step, (tokens, metrics) in enumerate(zip(spent, training.steps, strict=True))
        if metric in metrics
    }


def _mean(curves: Sequence[dict[int, Point]]) -> list[Point]:
    """At the steps that every seed has, so that a seed's dropping out does not look like learning."""
    steps = sorted(set(curves[0]).intersection(*curves))
    return [(fmean(one[step][0] for one in curves), fmean(one[step][1] for one in curves)) for step in steps]


def _smoothed(curve: Sequence[Point]) -> list[Point]:
    """A centred moving mean, whose window narrows towards the ends so that they stay as measured."""
    reaches = (min(WINDOW // 2, at, len(curve) - 1 - at) for at in range(len(curve)))
    return [(curve[at][0], fmean(y for _, y in curve[at - reach : at + reach + 1])) for at, reach in enumerate(reaches)]


def _inline(figure: Figure) -> Markup:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = buffer.getvalue()
    svg = re.sub(r' id="(series-\d+)"', r' class="\1"', svg[svg.index("<svg") :])
    svg = re.sub(r'(?<=<g) id="[^"]*"', "", svg)
    svg = re.sub("|".join(_THEMED), lambda colour: _THEMED[colour[0]], svg)
    return Markup(re.sub(r"(\.\d\d)\d+(?= )", r"\1", svg))


def _draw(series: Sequence[Series], metric: str, by_tokens: bool = False, share: bool = True) -> Markup | None:
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.2, 2.8))
        axes = figure.add_axes((0.125, 0.17, 0.84, 0.79))
        for one in reversed(series):
            curves = [points for each in one.trainings if (points := _points(each, metric, by_tokens))]
            if not curves:
                continue
            name, mean = f"series-{one.number}", _mean(curves)
            if len(mean) >= SMOOTHED_FROM:
                mean = _smoothed(mean)
            if len(curves) > 1 or len(mean) >= SMOOTHED_FROM:
                lines = [list(points.values()) for points in curves]
                alpha = 0.2 if len(mean) >= SMOOTHED_FROM else 0.4
                axes.add_collection(LineCollection(lines, color=one.colour, lw=0.7, alpha=alpha, gid=name))
            marker = "o" if len(mean) <= _MARKED else ""
            xs, ys = [x for x, _ in mean], [y for _, y in mean]
            axes.plot(xs, ys, color=one.colour, lw=1.7, marker=marker, ms=3.2, gid=name)
        if not axes.lines:
            return None
        axes.set_xlabel("tokens generated in training" if by_tokens else "step")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0) if share else "{x:g}")
        bottom, top = (0.0, 1.0) if share else (min(axes.dataLim.y0 * 1.1, 0.0), max(axes.dataLim.y1 * 1.1, 0.01))
        axes.set_ylim(bottom - 0.02 * (top - bottom), top + 0.02 * (top - bottom))
        return _inline(figure)


def _is_graded(series: Series) -> bool:
    """Whether its rewards say more than its pass rates do."""
    return any(one.total.get("reward_mean") != one.total.get("pass_rate") for one in series.trainings)


def _drafts(series: Sequence[Series]) -> Iterator[tuple[str, str, Markup | None]]:
    sets = dict.fromkeys(key for one in series for key in one.held_out)
    for name, digest in sets:
        having = [one for one in series if (name, digest) in one.held_out]
        title, rate = f"Held-out pass rate: {name}", f"{PREFIX}{name}.pass_rate"
        if sum(other == name for other, _ in sets) > 1:
            title += f" ({digest[:6]})"
        rewarded = [one for one in having if _is_graded(one)]
        reward = _draw(rewarded, f"{PREFIX}{name}.reward_mean", share=False)
        yield title.replace("pass rate", "reward", 1), "Plain prompt, no note.", reward
        having = [one for one in having if one.score_of(f"{PREFIX}{name}.") == rate]
        yield title, "Plain prompt, no note.", _draw(having, rate)
        yield f"{title}, by cost", "Notes and replays count as cost.", _draw(having, rate, by_tokens=True)
        yield (
            f"{title}, hardest",
            "Problems with no pass before training, so 0 at first.",
            _draw(having, f"{PREFIX}{name}.base_unsolved.pass_rate"),
        )
    rated = [one for one in series if one.score_of("") == "pass_rate"]
    yield "Training pass rate", "Each step's rollouts, before its update.", _draw(rated, "pass_rate")
    yield "Training reward", "The weighted sum that GRPO trains on.", _draw(series, "reward_mean", share=False)
    for metric in dict.fromkeys(name for one in series for each in one.trainings for name in item_means(each.total)):
        yield (
            f"Reward: {metric[len('reward.') : -len('.mean')]}",
            "Before its weight.",
            _draw(series, metric, share=False),
        )
    yield "All-fail share", "Groups in which no rollout passed.", _draw(rated, "all_fail_share")
    yield "Entropy", "Nats a token, over the rollouts.", _draw(series, "entropy", share=False)
    yield "Response length", "Mean tokens of a rollout.", _draw(series, "mean_length", share=False)


def charts(series: Sequence[Series]) -> list[Chart]:
    return [Chart(title, caption, svg) for title, caption, svg in _drafts(series) if svg]
