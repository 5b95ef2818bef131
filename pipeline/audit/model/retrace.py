"""One seed's training, retraced with the model from each kept checkpoint to the next."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from rshd.audit import checks
from rshd.audit.checks import CheckSpec
from rshd.audit.model import samples, updates
from rshd.audit.model.tolerances import CALIBRATED_STEPS, tolerances
from rshd.audit.results import Exceeded, Results, Unchecked, expect
from rshd.audit.rules.claims import claims
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step
from rshd.stages.policy.load import token_budget
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.trainer import Trainer
from rshd.stages.update import batch_of
from rshd.train import environment

# The budget in a stranger's receipt decides how much memory is used, up to this many times the default.
_MAX_BUDGET_FACTOR = 4


@dataclass(frozen=True)
class ModelAudit:
    run: Run
    config: Config
    """The run's, on the auditor's device."""
    trainer: Trainer
    results: Results
    checks_updates: bool
    token_budget: int | None


@contextmanager
def _blaming(where: object) -> Iterator[None]:
    """What the trainer would refuse, an honest run cannot hold."""
    try:
        yield
    except Refused as error:
        raise Damaged(f"{where}: {error}") from None


class Retrace:
    def __init__(self, setting: ModelAudit, seed: int) -> None:
        self._setting, self._seed = setting, seed
        self._run, self._trainer, self._results = setting.run, setting.trainer, setting.results
        self._bounds = tolerances(setting.config)
        self._exact = True
        """Every step since the last checkpoint was made in this numeric environment, so its bits must repeat."""
        self._drifted = False
        """The weights at hand were rebuilt, and equal the run's only up to an unknown error."""
        self._rebuilt = 0
        """Steps since the last checkpoint."""
        name, listing = layout.parent_weights(seed), self._run.plan_receipt.digests
        with self._results.must(checks.WEIGHTS, 0), _blaming(name):
            parent = weights.load(self._run.weights(name, listing)) if name in listing else None
            self._trainer.begin(seed, parent)

    @contextmanager
    def _check(self, check: CheckSpec, count: int = 1) -> Iterator[None]:
        """Tolerances do not grow on drifted weights, so no claim buys a pass. A small excess there proves nothing."""
        with self._results.must(check, count):
            try:
                yield
            except Exceeded as error:
                if not (self._drifted and (error.times <= self._bounds.doubt or self._rebuilt > CALIBRATED_STEPS)):
                    raise
                raise Unchecked(
                    f"{error}. That is a lie, or rounding in weights rebuilt in another numeric environment; "
                    "audit in the run's own, or ask for a run with checkpoint_every=1"
                ) from None

    def restore(self, number: int) -> None:
        """Check 3.2."""
        slot = layout.update_slot(self._seed, number)
        with self._results.must(checks.WEIGHTS):
            with _blaming(slot):
                self._trainer.restore(weights.load(self._run.file(layout.checkpoint(slot))))
            expect(f"{slot}, checkpoint", "steps", number, int(self._trainer.checkpoint()["steps"]))
            named = next(self._run.rows(slot))["weights_after"]
            expect(f"{slot}, checkpoint", "SHA-256 of the weights", named, self._trainer.digest())
        self._exact, self._drifted, self._rebuilt = True, False, 0

    def _adopt(self, slot: Slot) -> bool:
        """Take the slot's token budget, and say whether its numeric environment is then this one."""
        theirs, config = self._run.receipt(slot).predicate.environment, self._setting.config
        default = token_budget(config)
        budget = self._setting.token_budget or min(theirs.token_budget or default, _MAX_BUDGET_FACTOR * default)
        self._trainer.use_budget(budget)
        here = environment.with_model(config.model_copy(update={"token_budget": budget}))
        return theirs == here

    def _tokens(self, slot: Slot, step: Step) -> samples.Logprobs:
        self._adopt(slot)
        claimed = list(claims(slot, step.records[slot.stage, slot.round], self._run.config))
        return samples.check_tokens(slot, claimed, self._trainer.policy, self._bounds, self._results)

    def _samples(self, slots: Sequence[Slot], step: Step) -> None:
        """Checks 3.2 to 3.4."""
        if slots[0].step == 1:
            with self._results.must(checks.WEIGHTS):
                expect(slots[0], "the first weights", self._trainer.digest(), step.rollouts[0].weights_sha256)
        self._drifted |= self._trainer.digest() != step.rollouts[0].weights_sha256
        true = None
        with self._check(checks.TOKENS):
            drawn = [slot for slot in slots if slot.stage in (Stage.ROLLOUT, Stage.NOTE, Stage.REPLAY)]
            true = {where: one for slot in drawn for where, one in self._tokens(slot, step).items()}
        if slots[-1].stage is Stage.UPDATE:
            with self._check(checks.SCORES):
                if true is None:
                    raise Unchecked("the step's tokens were not confirmed")
                config, policy = self._run.config.method, self._trainer.policy
                samples.check_scores(slots[-1], step, true, policy, config, self._bounds, self._results)

    def _gradient(self, slot: Slot, step: Step, checked: bool) -> None:
        """Check 4.1. Where bits can repeat, the trainer's code gives the step, and elsewhere the auditor's."""
        trainer, config, results = self._trainer, self._run.config.method, self._results
        with results.must(checks.WEIGHTS, 0), _blaming(slot):
            if checked or not self._exact:
                updates.plain_backward(trainer.policy, step, config)
            own = trainer.gradients()
            if self._exact:
                trainer.backward(batch_of(step, config))
        if checked:
            with self._check(checks.GRADIENT):
                size = weights.norm(own.values())
                error = max(abs(size - step.update.gradient_norm), weights.distance(own, trainer.gradients()))
                error = updates.relative(error, size, updates.SMALLEST_GRADIENT * self._bounds.gradient)
                results.within(slot, "gradient_error", error, self._bounds.gradient)
                expect(slot, "teacher_gradients", 0, step.update.teacher_gradients)

    def _update(self, slot: Slot, step: Step, chosen: bool) -> None:
        """Checks 4.2 and 4.3, as far as they need no checkpoint."""
        trainer, results, update = self._trainer, self._results, step.update
        self._exact = self._adopt(slot) and self._exact and not update.rebuilt
        self._drifted |= update.rebuilt
        self._rebuilt += 1
        self._gradient(slot, step, chosen and self._setting.checks_updates)
        with results.must(checks.WEIGHTS, 0), _blaming(slot):
            moved = trainer.step().step_l2
        if not self._setting.checks_updates:
            with results.must(checks.WEIGHTS, int(self._exact)):
                if self._exact:
                    expect(slot, "SHA-256 of the rebuilt weights", trainer.digest(), update.weights_after)
            return
        with self._check(checks.CHANGE):
            floor = updates.rounding(trainer.policy.parameters)
            for own, found in ((moved, update.step_l2), (trainer.distance_from_start(), update.delta_l2)):
                results.within(
                    slot, "distance_error", updates.relative(abs(own - found), own, floor), self._bounds.change
                )
        with results.must(checks.BITS):
            if not self._exact and trainer.digest() != update.weights_after:
                raise Unchecked(f"{slot} was made in another numeric environment, so check 4.2 alone bounds it")
            expect(slot, "SHA-256 of the weights", trainer.digest(), update.weights_after)

    def _arrive(self, slot: Slot, start: updates.Tensors) -> None:
        """Checks 4.2 and 4.3 at a checkpoint."""
        results, own = self._results, self._trainer.checkpoint()
        with results.must(checks.WEIGHTS, 0), _blaming(slot):
            found = weights.load(self._run.file(layout.checkpoint(slot)))
            shapes = ({name: (one.dtype, one.shape) for name, one in state.items()} for state in (own, found))
            expect("checkpoint", "tensor", *shapes)
        with self._check(checks.CHANGE, 0):
            updates.check_change(slot, start, own, found, self._run.config.optimizer, self._bounds, results)
        with results.must(checks.BITS, 0):
            for name in own if self._exact else ():
                if not torch.equal(own[name].cpu(), found[name]):
                    raise Damaged(f"{slot}, checkpoint: {name} is not what the recorded batches give")

    def evaluation(self, slot: Slot, step: Step) -> None:
        with self._check(checks.EVALUATION):
            self._tokens(slot, step)

    def stretch(self, steps: Sequence[Sequence[Slot]], kept: bool, chosen: Collection[int]) -> None:
        """The steps that follow the weights at hand, up to a checkpoint (if `kept`) or the end of the records."""
        deep = self._setting.checks_updates
        state = self._trainer.checkpoint() if deep else {}
        start = {name: one.detach().to("cpu", copy=True) for name, one in state.items()}
        for slots in steps if deep else (slots for slots in steps if slots[0].step <= max(chosen)):
            number, arrives = slots[0].step, kept and slots is steps[-1]
            step = self._run.step(self._seed, number)
            training = [slot for slot in slots if slot.stage is not Stage.EVALUATE]
            evaluated = number in chosen and len(training) < len(slots)
            # `samples` repeats an update only for weights that it needs and that no file holds.
            needed = not arrives and (evaluated or number < max(chosen))
            if number in chosen:
                self._samples(training, step)
            if training[-1].stage is Stage.UPDATE and (deep or needed):
                self._update(training[-1], step, number in chosen)
                if arrives:
                    self._arrive(training[-1], start)
                self._drifted = self._trainer.digest() != step.update.weights_after
            if arrives:
                self.restore(number)
            if evaluated:
                self.evaluation(slots[-1], step)
