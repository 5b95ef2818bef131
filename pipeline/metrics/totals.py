"""From slots' metrics to a seed's, and from seeds' to the seal's."""

import statistics
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from rshd.metrics import held_out
from rshd.metrics.chance import Trial, chance_metrics
from rshd.metrics.rewards import reward_means
from rshd.metrics.selection import selection_metrics
from rshd.metrics.stages import note_counters
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.records import Outcome
from rshd.schemas.slots import Slot, Stage, counted, seed_slots
from rshd.schemas.statements import Spread
from rshd.stages.rollout import draw
from rshd.stages.tasks.interface import TRAIN

# Every other metric is a count, and is summed.
_LARGEST = {"aux_loss_error", "empty_aux_loss", "logprob_drift"}
_LATEST = {"loss", "loss_grpo", "loss_aux", "gradient_norm", "parameter_delta_l2", "learning_rate", "kl"}
_RESTING_ON_PASSES = ("pass_rate", "all_fail_share")

_SHARES = {
    "pass_rate": (("rollouts_passed",), "rollouts"),
    "cut_off_share": (("rollouts_cut_off",), "rollouts"),
    "mean_length": (("tokens_rollout",), "rollouts"),
    "all_fail_share": (("groups_all_fail",), "groups"),
    "grader_failure_share": (("grader_errors", "grader_timeouts"), "responses_graded"),
    "screen_failure_share": (("notes_unscreened",), "notes_written"),
    "picked_mention_share": (("picked_mention_note",), "notes_admitted"),
}


def fold(slots: Iterable[Metrics]) -> Metrics:
    """The metrics of any stretch of one seed's slots: a step, or the run so far. A share of nothing is 0."""
    total: Metrics = dict.fromkeys([*note_counters(), "tokens_rollout", "tokens_evaluate"], 0)
    for metrics in slots:
        for name, value in metrics.items():
            if name in _LATEST or name.startswith(held_out.PREFIX):
                total[name] = value
            else:
                total[name] = max(total.get(name, 0.0), value) if name in _LARGEST else total.get(name, 0) + value
    for name, (parts, whole) in _SHARES.items():
        if whole in total:
            total[name] = sum(total.get(part, 0) for part in parts) / total[whole] if total[whole] else 0.0
    total["tokens_training"] = total["tokens_rollout"] + total["tokens_note"] + total["tokens_replay"]
    if total["tokens_rollout"] and "entropy_sum" in total:
        total["entropy"] = total["entropy_sum"] / total["tokens_rollout"]
    for name in _RESTING_ON_PASSES if total.get("rollouts_undecided") else ():
        del total[name]
    return total | reward_means(total)


def _without_unclear_passes(total: Metrics, slots: Mapping[Slot, Metrics], run: Run) -> Metrics:
    """A grader that was once unclear gives no pass rate anywhere: where it gave only 0 and 1, that was chance."""
    graders = {name: origin.grader for name, origin in run.plan.data.items()}
    unclear = [graders[TRAIN]] if total.get("rollouts_undecided") else []
    for metrics in (metrics for slot, metrics in slots.items() if slot.stage is Stage.EVALUATE):
        sets = run.config.data.eval
        unclear += [graders[f"eval-{name}"] for name in sets if f"{held_out.PREFIX}{name}.pass_rate" not in metrics]
    prefixes = tuple(f"{held_out.PREFIX}{name}." for name in run.config.data.eval if graders[f"eval-{name}"] in unclear)
    return {
        name: value
        for name, value in total.items()
        if not (name.startswith(prefixes) and held_out.rests_on_passes(name))
        and not (name in _RESTING_ON_PASSES and graders[TRAIN] in unclear)
    }


def _trials(run: Run, slots: Iterable[Slot]) -> Iterator[Trial]:
    for slot in slots:
        if (slot.stage, slot.round) == (Stage.ADMIT, 1):
            rows = draw(
                slot.seed, counted(slot, run.config).step, run.config.problems_per_step, run.plan.data[TRAIN].problems
            )
            replayed = (one for one in run.rows(slot) if one["outcome"] in (Outcome.ADMITTED, Outcome.NO_GAIN))
            for (position, passes), group in groupby(replayed, itemgetter("position", "group_passes")):
                yield Trial(rows[position], passes, tuple(one["replay_passes"] for one in group))


def seed_metrics(run: Run, seed: int) -> Metrics:
    """Of the slots written so far."""
    config = run.config
    slots = {slot: run.receipt(slot).predicate.metrics for slot in seed_slots(config, seed) if run.has(slot)}
    tested = list(_trials(run, slots)), config.method.group_size, config.method.replays
    total = fold(slots.values()) | chance_metrics(*tested) | selection_metrics(*tested)
    before = slots.get(Slot(seed=seed, step=0, stage=Stage.EVALUATE), {})
    keys = (f"{held_out.PREFIX}{name}.{figure}" for name in config.data.eval for figure in ("pass_rate", "reward_mean"))
    total = _without_unclear_passes(total | {f"{key}_before": before[key] for key in keys if key in before}, slots, run)
    if len(config.data.eval) == 1 and (key := f"{held_out.PREFIX}{next(iter(config.data.eval))}.pass_rate") in total:
        total |= {"eval_pass_rate": total[key], "eval_pass_rate_before": total[f"{key}_before"]}
    return dict(sorted(total.items()))


def run_metrics(run: Run) -> dict[str, Metrics]:
    return {str(seed): seed_metrics(run, seed) for seed in run.config.seeds}


def spreads(seeds: Mapping[str, Metrics]) -> dict[str, Spread]:
    """For the metrics that every seed has."""
    names = sorted(set.intersection(*(set(metrics) for metrics in seeds.values())))
    columns = {name: [metrics[name] for metrics in seeds.values()] for name in names}
    return {
        name: Spread(
            mean=statistics.fmean(values),
            std=statistics.stdev(values) if len(values) > 1 else None,
            min=min(values),
            max=max(values),
        )
        for name, values in columns.items()
    }
