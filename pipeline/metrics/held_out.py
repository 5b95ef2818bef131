"""The metrics of one evaluation. Sets are never pooled."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from rshd.metrics.rewards import reward_means, reward_sums
from rshd.schemas.base import Metrics
from rshd.schemas.config import Config
from rshd.schemas.problem import Problem
from rshd.schemas.records import Evaluation, Finish, Mark

PREFIX = "eval."


def _figures(prefix: str, records: Sequence[Evaluation], decided: bool) -> Metrics:
    problems = {record.position for record in records}
    figures: Metrics = {"problems": len(problems)}
    if decided:
        solved = {record.position for record in records if record.grade.passed}
        figures |= {"pass_rate": fmean(one.grade.passed for one in records), "pass_at_k": len(solved) / len(problems)}
    figures["mean_length"] = fmean(len(record.sample.ids) for record in records)
    figures["cut_off_share"] = fmean(record.sample.finish is not Finish.STOP for record in records)
    figures |= reward_means(reward_sums([record.grade for record in records]))
    return {f"{prefix}.{name}": value for name, value in figures.items()}


def rests_on_passes(name: str) -> bool:
    """Whether a held-out metric means nothing where pass or fail is unclear."""
    return any(part in name for part in (".pass_rate", ".pass_at_k", ".base_solved.", ".base_unsolved."))


def evaluation_metrics(
    records: Sequence[Evaluation],
    baseline: Sequence[Evaluation],
    problems: Mapping[str, Sequence[Problem]],
    config: Config,
) -> Metrics:
    """Each set whole, split by whether the base model ever solved a problem, and split by the chosen column."""
    solved = {(record.set, record.position) for record in baseline if record.grade.passed}
    unclear = {record.set for record in (*baseline, *records) if record.grade.mark is Mark.UNDECIDED}
    column = config.evaluation.split_by
    parts = defaultdict(list)
    for record in records:
        name = PREFIX + record.set
        parts[name].append(record)
        if record.set not in unclear:
            parts[f"{name}.base_{'solved' if (record.set, record.position) in solved else 'unsolved'}"].append(record)
        columns = problems[f"eval-{record.set}"][record.position].columns
        if column is not None and column in columns:
            parts[f"{name}.{column}={columns[column]}"].append(record)
    found = (_figures(name, part, part[0].set not in unclear) for name, part in sorted(parts.items()))
    return {key: value for figures in found for key, value in figures.items()}
