"""Criteria against metrics. Whatever cannot be looked up fails."""

from collections.abc import Iterator, Mapping, Sequence

from rshd.gate.outcome import Result
from rshd.read.text import number
from rshd.receipts.run import Run
from rshd.schemas.criteria import Criterion


def _values(criterion: Criterion, run: Run, comparison: Mapping[str, float]) -> dict[str, float | None]:
    if criterion.over == "each":
        return {f"seed {seed}": run.seal.seeds.get(str(seed), {}).get(criterion.metric) for seed in run.config.seeds}
    if criterion.over == "comparison":
        return {"the comparison": comparison.get(criterion.metric)}
    spread = run.seal.summary.get(criterion.metric)
    return {f"the {criterion.over} over seeds": getattr(spread, criterion.over) if spread else None}


def _judge(criterion: Criterion, run: Run, comparison: Mapping[str, float]) -> tuple[bool, str]:
    precision, metric = run.config.precision, criterion.metric
    bounds = (criterion.min, criterion.max)
    if any(isinstance(bound, dict) and precision not in bound for bound in bounds):
        return False, f"{metric} has no bound for {precision}"
    low, high = (bound[precision] if isinstance(bound, dict) else bound for bound in bounds)
    wanted = " and ".join(
        f"{word} {bound:g}" for word, bound in (("at least", low), ("at most", high)) if bound is not None
    )
    found = []
    for where, value in _values(criterion, run, comparison).items():
        if value is None:
            return False, f"{metric} is unknown or missing for {where}"
        if (low is not None and value < low) or (high is not None and value > high):
            return False, f"{metric} for {where}: expected {wanted}, found {value!r}"
        found.append(value)
    extremes = dict.fromkeys(number(value) for value in (min(found), max(found)))
    return True, f"{metric} {' to '.join(extremes)}"


def criteria(listed: Sequence[Criterion], run: Run, comparison: Mapping[str, float]) -> Iterator[Result]:
    named: dict[str, list[tuple[bool, str]]] = {}
    for criterion in listed:
        if criterion.task in (None, run.config.task) and (run.plan.rules.exact or not criterion.exact):
            named.setdefault(criterion.name or criterion.metric, []).append(_judge(criterion, run, comparison))
    for name, judged in named.items():
        failed = [detail for passed, detail in judged if not passed]
        yield Result(name, not failed, "; ".join(failed or [detail for _, detail in judged]))
