"""One seed's training, retraced with the model from each kept checkpoint to the next. All must be equal."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from torch import Tensor

from rshd.audit import checks
from rshd.audit.model import samples
from rshd.audit.model.samples import Examined
from rshd.audit.model.updates import plain_backward
from rshd.audit.results import Results, blaming, expect
from rshd.audit.rules.claims import Claim, claims
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Refused
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.batch import NO_MOVEMENT
from rshd.stages.policy.train.schedule import rate_share
from rshd.stages.policy.train.trainer import Trainer, trained_weights
from rshd.train.weight_history import start_of


@dataclass(frozen=True)
class Retrace:
    run: Run
    trainer: Trainer
    results: Results
    checks_updates: bool

    def begin(self, seed: int) -> None:
        with self.results.must(checks.WEIGHTS, 0), blaming(f"seed {seed}, its first weights"):
            self.trainer.begin(seed, start_of(self.run, seed))
            taken = int(self.trainer.checkpoint()["steps"])
            expect("its optimiser", "steps", self.run.config.optimizer_steps_before, taken)

    def _stored(self, slot: Slot) -> dict[str, Tensor]:
        """Check 3.2, as far as it needs no weights of the auditor's."""
        with self.results.must(checks.WEIGHTS), blaming(f"{slot}, checkpoint"):
            found, own = weights.load(self.run.file(layout.checkpoint(slot))), self.trainer.checkpoint()
            shapes = ({name: (one.dtype, one.shape) for name, one in state.items()} for state in (own, found))
            expect("its contents", "tensor", *shapes)
            expect("its contents", "steps", self.run.config.optimizer_steps_before + slot.step, int(found["steps"]))
            named = next(self.run.rows(slot))["weights_after"]
            expect("its contents", "SHA-256 of the weights", named, weights.digest(trained_weights(found)))
        return found

    def restore(self, slot: Slot) -> None:
        self.trainer.restore(self._stored(slot))

    def _claims(self, slots: Sequence[Slot], step: Step) -> list[Claim]:
        return [one for slot in slots for one in claims(slot, step.records[slot.stage, slot.round], self.run.config)]

    def _differentiated(self, claimed: Sequence[Claim], step: Step) -> Examined | None:
        """The update's passes also show the sequences that have a gradient, so they come first.

        Records that do not fit them give None, and are named by the checks that follow.
        """
        with suppress(Refused, ValueError):
            keys = {samples.pair_of(one): one.key for one in claimed}
            return plain_backward(self.trainer.policy, step, self.run.config, keys)
        return None

    def _samples(self, slots: Sequence[Slot], step: Step, updating: bool) -> bool:
        """Checks 3.2 to 3.4. Returns whether they have left the step's gradient in the policy's."""
        policy, claimed = self.trainer.policy, self._claims(slots, step)
        with self.results.must(checks.WEIGHTS):
            expect(slots[0], "SHA-256 of the weights", self.trainer.digest(), step.rollouts[0].weights_sha256)
        examined = self._differentiated(claimed, step) if updating else None
        with self.results.must(checks.TOKENS):
            samples.check_tokens(claimed, policy, self.results, examined or {})
        if slots[-1].stage is Stage.UPDATE:
            with self.results.must(checks.SCORES):
                samples.check_scores(slots[-1], step, policy, self.run.config.method, examined or {})
                samples.check_reference(slots[-1], step, self.trainer)
        return examined is not None

    def _update(self, slot: Slot, step: Step, differentiated: bool) -> None:
        """Checks 4.1 to 4.3, as far as they need no checkpoint."""
        trainer, results, update = self.trainer, self.results, step.update
        movement = NO_MOVEMENT
        if self.run.config.trains:
            with results.must(checks.WEIGHTS, 0), blaming(slot):
                if not differentiated:
                    plain_backward(trainer.policy, step, self.run.config, {})
                movement = trainer.step(rate_share(self.run.config, slot.step))
        if self.checks_updates:
            with results.must(checks.GRADIENT):
                expect(slot, "gradient_norm", movement.gradient_norm, update.gradient_norm)
                expect(slot, "teacher_gradients", 0, update.teacher_gradients)
            with results.must(checks.CHANGE):
                expect(slot, "step_l2", movement.step_l2, update.step_l2)
                expect(slot, "delta_l2", trainer.distance_from_start(), update.delta_l2)
        with results.must(checks.BITS if self.checks_updates else checks.WEIGHTS):
            expect(slot, "SHA-256 of the weights", trainer.digest(), update.weights_after)

    def _arrive(self, slot: Slot) -> None:
        """Check 4.3 at a checkpoint, which holds the optimiser's moments too."""
        found = self._stored(slot)
        with self.results.must(checks.BITS, 0):
            expect(f"{slot}, checkpoint", "SHA-256", *map(weights.digests, (self.trainer.checkpoint(), found)))

    def evaluation(self, slot: Slot, step: Step) -> None:
        with self.results.must(checks.EVALUATION):
            samples.check_tokens(self._claims([slot], step), self.trainer.policy, self.results, {})

    def stretch(self, steps: Sequence[Sequence[Slot]], kept: bool, chosen: Collection[int]) -> None:
        """The steps that follow the weights at hand, up to a checkpoint (if `kept`) or the end of the records."""
        deep = self.checks_updates
        for slots in steps if deep else (slots for slots in steps if slots[0].step <= max(chosen)):
            number, arrives = slots[0].step, kept and slots is steps[-1]
            step = self.run.step(slots[0].seed, number)
            training = [slot for slot in slots if slot.stage is not Stage.EVALUATE]
            evaluated = number in chosen and len(training) < len(slots)
            # `samples` repeats an update only for weights that it needs and that no file holds.
            needed = not arrives and (evaluated or number < max(chosen))
            updating = training[-1].stage is Stage.UPDATE and (deep or needed)
            differentiated = number in chosen and self._samples(training, step, updating and self.run.config.trains)
            if updating:
                self._update(training[-1], step, differentiated)
            if arrives:
                (self._arrive if deep else self.restore)(training[-1])
            if evaluated:
                self.evaluation(slots[-1], step)
