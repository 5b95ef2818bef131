"""Level 3: one teacher-forced pass shows whether each token is the one that its key picks, with its log-prob."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from rshd.audit.results import Results, expect, named
from rshd.audit.rules import method
from rshd.audit.rules.claims import Claim
from rshd.schemas.config import MethodConfig
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Evidence, Pair, Policy
from rshd.stages.policy.train.trainer import Trainer

# What passes under the weights at hand have already shown, by sequence and key.
Examined = Mapping[tuple[Pair, int], Evidence]
# For a sequence of which only the log-probs are wanted.
NO_KEY = 0


def pair_of(claim: Claim) -> Pair:
    return Pair(claim.sample.prompt_ids, claim.sample.ids)


def _evidence(policy: Policy, wanted: Sequence[tuple[Pair, int]], examined: Examined) -> list[Evidence]:
    new = [one for one in wanted if one not in examined]
    found = policy.examine([pair for pair, _ in new], [key for _, key in new])
    known = {**examined, **dict(zip(new, found, strict=True))}
    return [known[one] for one in wanted]


def _examine(policy: Policy, claims: Sequence[Claim], examined: Examined) -> Iterable[Evidence]:
    try:
        return _evidence(policy, [(pair_of(one), one.key) for one in claims], examined)
    except Refused as error:
        if len(claims) == 1:
            raise Damaged(f"{claims[0].where}: {error}") from None
        # A token outside the vocabulary. Taking the samples one at a time names the record.
        return chain.from_iterable(_examine(policy, [one], examined) for one in claims)


def check_tokens(claims: Sequence[Claim], policy: Policy, results: Results, examined: Examined) -> None:
    """Checks 3.3 and 3.5."""
    for claim in (one for one in claims if not one.sample.ids):
        expect(claim.where, "entropy", 0.0, claim.sample.entropy)
    sampled = [one for one in claims if one.sample.ids]
    for claim, evidence in zip(sampled, _examine(policy, sampled, examined), strict=True):
        expect(claim.where, "token", evidence.chosen, claim.sample.ids)
        expect(claim.where, "log-prob", evidence.logprobs, claim.sample.logprobs)
        expect(claim.where, "entropy", evidence.entropy, claim.sample.entropy)
        results.tokens += len(evidence.chosen)


def student_pairs(step: Step, config: MethodConfig) -> list[Pair]:
    prompts = {one.position: one.sample.prompt_ids for one in step.rollouts}
    return [Pair(prompts[one.position], one.sample.ids) for _, one in method.distilled(step, config)]


def check_scores(slot: Slot, step: Step, policy: Policy, config: MethodConfig, examined: Examined) -> None:
    """Check 3.4. Check 3.3 has confirmed the samples' own log-probs, so only the student's need a pass."""
    student = _evidence(policy, [(pair, NO_KEY) for pair in student_pairs(step, config)], examined)
    for number, (round_, replay) in enumerate(method.distilled(step, config)):
        where, target = f"{named(slot, replay)} of round {round_}", step.update.targets[number]
        expect(where, "teacher's score", replay.sample.logprobs, target.teacher)
        expect(where, "student's score", student[number].logprobs, target.student)


def check_reference(slot: Slot, step: Step, trainer: Trainer) -> None:
    """Check 3.4, for the KL term."""
    rollouts, scored = (
        {one.place: one.sample for one in step.rollouts},
        [one for one in step.update.scored if one.reference],
    )
    pairs = [Pair(rollouts[one.place].prompt_ids, rollouts[one.place].ids) for one in scored]
    for one, logprobs in zip(scored, trainer.reference(pairs) if pairs else (), strict=True):
        expect(f"{slot}, position {one.position}, index {one.index}", "reference's score", logprobs, one.reference)
