"""Level 3: one teacher-forced pass shows whether each token is the one that the keyed noise picks."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch

from rshd.audit.model.tolerances import Tolerances
from rshd.audit.results import Results, named
from rshd.audit.rules import method
from rshd.audit.rules.claims import Claim
from rshd.schemas.config import MethodConfig
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Evidence, Pair, Policy

# The log-probs of each sample, by where it stands.
Logprobs = dict[str, tuple[float, ...]]


def _examine(policy: Policy, claims: Sequence[Claim]) -> list[Evidence]:
    try:
        pairs = [Pair(one.sample.prompt_ids, one.sample.ids) for one in claims]
        return policy.examine(pairs, [one.key for one in claims])
    except Refused as error:
        if len(claims) == 1:
            raise Damaged(f"{claims[0].where}: {error}") from None
        # A token outside the vocabulary. Taking the samples one at a time names the record.
        return [_examine(policy, [one])[0] for one in claims]


def _largest(where: str, name: str, values: Sequence[float], tolerance: float, results: Results) -> None:
    token = int(np.argmax(values))
    results.within(f"{where}, token {token}", name, float(values[token]), tolerance)


def _errors(found: Sequence[float], true: Sequence[float]) -> list[float]:
    errors: list[float] = np.abs(np.subtract(found, true)).tolist()
    return errors


def _in_bulk(slot: Slot, errors: Sequence[float], bounds: Tolerances, results: Results) -> None:
    """Many errors that each pass must not add up. A short slot is allowed one error of the largest size."""
    mean = max(math.fsum(errors) - bounds.logprob, 0.0) / len(errors) if errors else 0.0
    results.within(slot, "mean_logprob_error", mean, bounds.mean_logprob)


def check_tokens(slot: Slot, claims: Sequence[Claim], policy: Policy, bounds: Tolerances, results: Results) -> Logprobs:
    """Checks 3.3 and 3.5."""
    sampled = [one for one in claims if one.sample.ids]
    true, errors, mismatches = {}, [], 0
    for claim, evidence in zip(sampled, _examine(policy, sampled), strict=True):
        _largest(claim.where, "token_margin", evidence.margins, bounds.margin, results)
        errors += (own := _errors(claim.sample.logprobs, evidence.logprobs))
        _largest(claim.where, "logprob_error", own, bounds.logprob, results)
        mismatches += int(np.count_nonzero(evidence.margins))
        results.tokens += len(own)
        results.steerable += int(np.count_nonzero(np.less_equal(evidence.gaps, bounds.margin)))
        true[claim.where] = evidence.logprobs
    results.mismatched += mismatches
    _in_bulk(slot, errors, bounds, results)
    # Three standard deviations and three tokens are left to chance.
    chance = 3 * math.sqrt(bounds.mismatch_rate * len(errors)) + 3
    results.within(slot, "mismatch_rate", max(mismatches - chance, 0) / max(len(errors), 1), bounds.mismatch_rate)
    return true


def student_pairs(step: Step, config: MethodConfig) -> list[Pair]:
    prompts = {one.position: one.sample.prompt_ids for one in step.rollouts}
    return [Pair(prompts[one.position], one.sample.ids) for _, one in method.distilled(step, config)]


def check_scores(
    slot: Slot, step: Step, true: Logprobs, policy: Policy, config: MethodConfig, bounds: Tolerances, results: Results
) -> None:
    """Check 3.4. The teacher's scores are the replay's own log-probs, so only the student's need a pass."""
    for (rollout, _), scored in zip(method.rewarded(step, config), step.update.scored, strict=True):
        logprobs = true.get(named(slot.model_copy(update={"stage": "rollout"}), rollout), (math.nan,))
        error = abs(scored.mean_logprob - fmean(logprobs))
        results.within(named(slot, rollout), "logprob_error", error, bounds.logprob)
    with torch.no_grad():
        parts = policy.score(student_pairs(step, config))
        student = {number: logprobs_T.tolist() for part in parts for number, logprobs_T in part.items()}
    errors = []
    for number, (round_, replay) in enumerate(method.distilled(step, config)):
        target = step.update.targets[number]
        teacher = true[named(slot.model_copy(update={"stage": "replay", "round": round_}), replay)]
        for role, found, own in (("teacher", target.teacher, teacher), ("student", target.student, student[number])):
            errors += (off := _errors(found, own))
            _largest(f"{named(slot, replay)} of round {round_}, {role}", "logprob_error", off, bounds.logprob, results)
    _in_bulk(slot, errors, bounds, results)
