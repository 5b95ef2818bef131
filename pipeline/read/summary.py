"""What a run claims, as data and as a page of text. Nothing is verified here; that is the audit's job."""

from typing import Any

from rshd.metrics.remarks import remarks
from rshd.metrics.rewards import item_means
from rshd.metrics.scoring import describe_scoring, scoring
from rshd.metrics.totals import seed_metrics, spreads
from rshd.read.text import number, table
from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.slots import step_slots

_MAIN = (
    "pass_rate",
    "entropy",
    "updates",
    "all_fail_share",
    "cut_off_share",
    "notes_written",
    "notes_admitted",
    "notes_rejected",
    "notes_no_gain",
    "notes_leaked",
    "notes_malformed",
    "notes_revised",
    "picked_mention_share",
    "chance_excess",
    "chance_low",
    "chance_high",
    "selection_over_others",
    "selection_over_none",
    "selection_beaten",
    "positive_lift_tokens",
    "parameter_delta_l2",
    "tokens_training",
)


def _so_far(run: Run) -> dict[str, Metrics]:
    """Of the seeds that have begun. A seed has no score after training until its last evaluation."""
    found = {}
    for seed in run.config.seeds:
        if run.has(step_slots(run.config, seed, 0)[0]):
            ended = run.has(step_slots(run.config, seed, run.config.steps)[-1])
            metrics = seed_metrics(run, seed).items()
            found[str(seed)] = {
                name: value
                for name, value in metrics
                if ended or not name.startswith("eval") or name.endswith("_before")
            }
    return found


def held_out_score(run: Run, seed: int, name: str) -> str:
    """`pass_rate`, or `reward_mean` where the set has none."""
    metrics = run.seal.seeds[str(seed)] if run.sealed else seed_metrics(run, seed)
    return "pass_rate" if f"eval.{name}.pass_rate" in metrics else "reward_mean"


def facts(run: Run) -> dict[str, Any]:
    """An unfinished run is described as far as it goes."""
    plan, config = run.plan, run.config
    if run.sealed:
        seeds, summary, said = run.seal.seeds, run.seal.summary, list(run.seal.remarks)
    else:
        seeds = _so_far(run)
        state = f"The run is unfinished: {len(seeds)} of {len(config.seeds)} seed(s) began. `rshd resume` finishes it."
        summary, said = spreads(seeds) if seeds else {}, [state, *remarks(plan, seeds)]
    return {
        "id": plan.id,
        "path": str(run.path),
        "format": plan.format,
        "sealed": run.sealed,
        "task": config.task,
        "model": config.model.name,
        "precision": config.precision,
        "arm": config.method.arm,
        "steps": config.steps,
        "held_out": sorted(config.data.eval),
        "commit": plan.commit,
        "dirty": bool(plan.source.differences),
        "source_sha256": plan.source_sha256,
        "content_sha256": run.seal.content_sha256 if run.sealed else None,
        "seal_sha256": run.seal_sha256 if run.sealed else None,
        "parent": plan.parent,
        "seeds": seeds,
        "summary": {name: spread.model_dump() for name, spread in summary.items()},
        "scoring": scoring(config),
        "remarks": said,
        "verified": False,
    }


def describe(run: dict[str, Any], everything: bool = False) -> str:
    seeds = run["seeds"]
    present = {name for metrics in seeds.values() for name in metrics}
    scores = ("pass_rate_before", "pass_rate", "reward_mean_before", "reward_mean")
    held_out = [f"eval.{name}.{what}" for name in run["held_out"] for what in scores]
    main = (*held_out, "reward_mean", *item_means(dict.fromkeys(sorted(present), 0)), *_MAIN)
    names = sorted(present) if everything else [name for name in main if name in present]
    # Many seeds would not fit a terminal, and are all in --json.
    shown = list(seeds) if everything or len(seeds) <= 8 else []
    spread = ["mean", "std"] if len(seeds) > 1 else []
    rows = [
        [
            name,
            *(number(seeds[seed].get(name)) for seed in shown),
            *(number(run["summary"].get(name, {}).get(key)) for key in spread),
        ]
        for name in names
    ]
    return "\n".join(
        [
            f"run      {run['path']}",
            f"training {run['model'] or run['task']}, {run['precision']}, arm {run['arm']}, {run['steps']} step(s)",
            f"commit   {run['commit'] or 'none'}{' (dirty)' if run['commit'] and run['dirty'] else ''}",
            f"source   {run['source_sha256']}",
            f"content  {run['content_sha256'] or 'not sealed'}",
            "",
            table(["", *(f"seed {seed}" for seed in shown), *spread], rows),
            "",
            *describe_scoring(run["scoring"]),
            *run["remarks"],
            "These are the run's own claims. Nothing was verified; `rshd audit` does that.",
        ]
    )
