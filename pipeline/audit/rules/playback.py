"""Checks 2.2 and 2.3: a sampling stage is run again, with the recorded tokens standing in for the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from rshd.audit import checks
from rshd.audit.results import Results, expect, named
from rshd.audit.rules.claims import Claim, claims
from rshd.audit.rules.sandbox import SandboxedPrompter
from rshd.audit.rules.task import WITHHELD, withheld
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged
from rshd.schemas.records import Finish, Grade, Mark, Note, Record
from rshd.schemas.slots import Slot, Stage, counted
from rshd.schemas.step import Step
from rshd.stages.evaluate import evaluate
from rshd.stages.note import write_notes
from rshd.stages.policy.interface import Completion, Request
from rshd.stages.replay import replay
from rshd.stages.rollout import roll_out
from rshd.stages.tasks.interface import TRAIN, Attempts, Judge, Task


@dataclass
class _Playback:
    """A sampler and a judge that keep what they are asked."""

    recorded: Mapping[int, Claim]
    stop_ids: frozenset[int]
    context: int
    limits: dict[int, int] = field(default_factory=dict)
    graded: list[tuple[str, Sequence[Attempts]]] = field(default_factory=list)

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        return list(map(self._completion, requests))

    def _completion(self, request: Request) -> Completion:
        if (claim := self.recorded.get(request.key)) is None:
            return Completion((), (), Finish.LENGTH)
        ids, logprobs = claim.sample.ids, claim.sample.logprobs
        # By the recorded prompt, which is the request's unless the problems are withheld.
        self.limits[request.key] = limit = max(0, min(request.max_tokens, self.context - len(claim.sample.prompt_ids)))
        if not limit:
            return Completion((), (), Finish.OVERFLOW)
        return Completion(ids, logprobs, Finish.STOP if ids and ids[-1] in self.stop_ids else Finish.LENGTH)

    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        self.graded.append((data, groups))
        return [[Grade(mark=Mark.FAIL)] * len(samples) for _, samples in groups]


def _stage(slot: Slot, step: Step, task: Task, playback: _Playback, config: Config) -> Sequence[Record]:
    keyed = counted(slot, config)
    try:
        match slot.stage:
            case Stage.ROLLOUT:
                return roll_out(keyed, task, playback, step.rollouts[0].weights_sha256, config)
            case Stage.NOTE:
                return write_notes(keyed, step, task, playback, config)
            case Stage.REPLAY:
                return replay(keyed, step, task, playback, config)
            case _:
                return evaluate(keyed, task, playback, config)
    except Damaged as error:
        raise Damaged(f"{slot}: {error}") from None


def _ending(claim: Claim, limit: int, stop_ids: frozenset[int]) -> None:
    ids, where = claim.sample.ids, claim.where
    expect(where, "number of log-probs", len(ids), len(claim.sample.logprobs))
    if len(ids) > limit:
        raise Damaged(f"{where}: expected at most {limit} tokens, found {len(ids)}")
    if not stop_ids.isdisjoint(ids[:-1]):
        raise Damaged(f"{where}: the response goes on after an end token")
    if len(ids) < limit and not (ids and ids[-1] in stop_ids):
        raise Damaged(f"{where}: the response stops after {len(ids)} of {limit} tokens, without an end token")


def _fields(where: str, expected: Any, found: Any, *names: str) -> None:
    for name in names:
        expect(where, name, getattr(expected, name, None), getattr(found, name, None))


def play_back(
    slot: Slot, step: Step, task: Task, config: Config, results: Results
) -> list[tuple[str, Sequence[Attempts]]]:
    """Returns what the stage gave to its grader, in the order of the records."""
    records: Sequence[Any] = step.records[slot.stage, slot.round]
    claimed = {claim.key: claim for claim in claims(slot, records, config)}
    playback = _Playback(claimed, frozenset(task.prompter.stop_ids), task.prompter.context)
    if isinstance(task.prompter, SandboxedPrompter):
        longest = max((len(one.sample.prompt_ids) for one in claimed.values()), default=0)
        task = replace(task, prompter=task.prompter.cutting(longest + 1))
    lacking = withheld(task)
    shown = [(f"eval-{one.set}" if slot.stage is Stage.EVALUATE else TRAIN) not in lacking for one in records]
    if not all(shown):
        results.skip(checks.PROMPTS, WITHHELD, shown.count(False))
    with results.must(checks.PROMPTS, sum(shown)):
        due: Sequence[Any] = _stage(slot, step, replace(task, judge=cast(Judge, playback)), playback, config)
        expect(slot, "records", len(due), len(records))
        for expected, found, known in zip(due, records, shown, strict=True):
            _fields(named(slot, found), expected, found, "place", "problem", "origin")
            if known:
                _fields(named(slot, found), expected.sample, found.sample, "prompt_ids")
    with results.must(checks.TEXTS, len(records)):
        for key, claim in claimed.items():
            _ending(claim, playback.limits.get(key, 0), playback.stop_ids)
        for expected, found in zip(due, records, strict=True):
            _fields(named(slot, found), expected.sample, found.sample, "finish", "text")
            if isinstance(found, Note):
                _fields(named(slot, found), expected, found, "donor", "finish", "text")
    return playback.graded
