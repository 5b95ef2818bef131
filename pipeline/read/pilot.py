"""What a pilot found, and what training would cost, from its sealed run."""

import math
from dataclasses import dataclass
from statistics import fmean

from rshd.receipts.run import Run
from rshd.schemas.base import Metrics
from rshd.schemas.config import Arm
from rshd.schemas.records import Outcome
from rshd.schemas.slots import Stage, step_slots
from rshd.stages.tasks.interface import TRAIN

# A smaller gain in the pass rate of replays is taken to be not worth a second set of samples.
SMALLEST_GAIN = 0.05
# For a 95% interval to clear zero four times in five, its half-width must be this share of the true gain.
_MARGIN_PER_GAIN = 1.960 / (1.960 + 0.842)
# A pilot times a batch's forward pass alone. With its backward pass it has this many times the products.
_FORWARD_PASSES = 3


@dataclass(frozen=True)
class Gain:
    """In pass rate, with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Cost:
    """Of one seed's training on the pilot's machine, without evaluation."""

    tokens: int
    seconds: float


@dataclass(frozen=True)
class Findings:
    run: str
    content_sha256: str
    arm: Arm
    problems: int
    """Distinct ones."""
    pass_rate: float
    all_fail_share: float
    cut_off_share: float
    notes: dict[str, int]
    """By outcome."""
    usable_share: float | None
    """Of the notes, those that passed the screen."""
    chance: Gain | None
    chance_beaten: bool
    selection_over_others: Gain | None
    selection_over_none: Gain | None
    selection_beaten: bool
    problems_to_settle: dict[str, int | None]
    """For each test that is still open. Null if too few notes were replayed to tell."""
    training_steps: int
    rshd: Cost
    grpo: Cost


def _gain(metrics: Metrics, mean: str, bounds: str) -> Gain | None:
    return Gain(metrics[mean], metrics[f"{bounds}_low"], metrics[f"{bounds}_high"]) if mean in metrics else None


def _to_settle(tests: dict[str, list[Gain | None]], problems: int) -> dict[str, int | None]:
    """A test is settled if all its intervals lie above zero, or one lies below the smallest gain."""
    needed: dict[str, int | None] = {}
    for name, gains in tests.items():
        known = [gain for gain in gains if gain]
        if len(known) < len(gains):
            needed[name] = None
        elif min(gain.low for gain in known) <= 0 and min(gain.high for gain in known) >= SMALLEST_GAIN:
            # A margin shrinks with the root of the number of problems.
            widths = [(one.high - one.low) / 2 / (_MARGIN_PER_GAIN * max(one.mean, SMALLEST_GAIN)) for one in known]
            needed[name] = math.ceil(problems * max(widths) ** 2)
    return needed


def _seconds(run: Run, number: int) -> dict[str, float]:
    """Of one step. GRPO would have sampled the same rollouts, and trained on them alone."""
    config, seed = run.config, run.config.seeds[0]
    seconds = [(slot.stage, run.receipt(slot).predicate.seconds) for slot in step_slots(config, seed, number)]
    step, by_stage = run.step(seed, number), dict(seconds)
    lengths = {one.place: len(one.sample.ids) for one in step.rollouts}
    rewarded = sum(lengths[one.place] for one in step.update.scored)
    share = rewarded / max(1, rewarded + sum(len(one.student) for one in step.update.targets))
    training = _FORWARD_PASSES * by_stage[Stage.UPDATE]
    sampling = sum(took for stage, took in seconds if stage is not Stage.UPDATE)
    return {"rshd": sampling + training, "grpo": by_stage[Stage.ROLLOUT] + share * training}


def findings(run: Run) -> Findings:
    config, (metrics,) = run.config, run.seal.seeds.values()
    steps = config.pilot.training_steps or config.steps
    problems = min(int(metrics["groups"]), run.plan.data[TRAIN].problems)
    # The first step also loads and compiles the model.
    timed = [_seconds(run, number) for number in range(min(2, config.steps), config.steps + 1)]
    rshd, grpo = (
        Cost(round(metrics[tokens] / config.steps * steps), fmean(one[arm] for one in timed) * steps)
        for arm, tokens in (("rshd", "tokens_training"), ("grpo", "tokens_rollout"))
    )
    chance = _gain(metrics, "chance_excess", "chance")
    others, none = (_gain(metrics, name, name) for name in ("selection_over_others", "selection_over_none"))
    return Findings(
        run=str(run.path),
        content_sha256=run.seal.content_sha256,
        arm=config.method.arm,
        problems=problems,
        pass_rate=metrics["pass_rate"],
        all_fail_share=metrics["all_fail_share"],
        cut_off_share=metrics["cut_off_share"],
        notes={outcome.value: int(metrics[f"notes_{outcome}"]) for outcome in Outcome},
        usable_share=metrics["notes_clean"] / metrics["notes_written"] if metrics["notes_written"] else None,
        chance=chance,
        chance_beaten=bool(metrics["chance_beaten"]),
        selection_over_others=others,
        selection_over_none=none,
        selection_beaten=bool(metrics["selection_beaten"]),
        problems_to_settle=_to_settle({"chance": [chance], "selection": [others, none]}, problems),
        training_steps=steps,
        rshd=rshd,
        grpo=grpo,
    )
