"""The weights of any seed after any step: from memory, from a checkpoint, or rebuilt from the records."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged
from rshd.schemas.records import Update
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.statements import Environment
from rshd.schemas.step import Step
from rshd.stages.policy.train.schedule import rate_share
from rshd.stages.update import batch_of, update
from rshd.train import environment
from rshd.train.policy_spec import PolicySpec, build

if TYPE_CHECKING:
    from rshd.stages.policy.train.trainer import Start, Trainer


def start_of(run: Run, seed: int) -> "Start":
    from rshd.stages.policy.train import weights
    from rshd.stages.policy.train.trainer import Start

    listed = run.plan_receipt.digests
    inherited, adapter, checkpoint = (
        weights.load(run.weights(name, listed)) if name in listed else None
        for name in (layout.parent_weights(seed), layout.ADAPTER, layout.parent_checkpoint(seed))
    )
    return Start(adapter if inherited is None else inherited, inherited is not None, checkpoint)


class WeightHistory:
    def __init__(
        self,
        run: Run,
        spec: PolicySpec,
        builder: Callable[[PolicySpec], "Trainer"] = build,
        processes: int = 1,
    ) -> None:
        self._run = run
        self._spec = spec
        self._builder = builder
        self._processes = processes
        self._place: tuple[int, int] | None = None

    def environment(self) -> Environment:
        return environment.with_model(self._spec.config, self._processes)

    @cached_property
    def _trainer(self) -> "Trainer":
        return self._builder(self._spec)

    def _rebuild(self, seed: int, step: int) -> None:
        from rshd.stages.policy.train import weights

        run, trainer, self._place = self._run, self._trainer, None
        kept = ((number, run.checkpoint(layout.update_slot(seed, number))) for number in range(step, 0, -1))
        start, path = next(((number, path) for number, path in kept if path), (0, None))
        trainer.begin(seed, start_of(run, seed))
        if path:
            trainer.restore(weights.load(path))
        for number in range(start + 1, step + 1) if run.config.trains else ():
            trainer.backward(batch_of(run.step(seed, number), run.config, trainer.reference))
            trainer.step(rate_share(run.config, number))
        if not self._recorded(seed, step) <= {trainer.digest()}:
            raise Damaged(f"seed {seed}, step {step}: the records do not give the recorded weights; audit the run")

    def _recorded(self, seed: int, step: int) -> set[str]:
        """The digests that the records give for the weights after a step."""
        run, sampled = self._run, Slot(seed=seed, step=step + 1, stage=Stage.ROLLOUT)
        left = {next(run.rows(layout.update_slot(seed, step)))["weights_after"]} if step else set()
        return left | ({next(run.rows(sampled))["weights_sha256"]} if run.has(sampled) else set())

    def after(self, seed: int, step: int) -> "Trainer":
        """Step 0 is the start of training."""
        if self._place != (seed, step):
            self._rebuild(seed, step)
            self._place = (seed, step)
        return self._trainer

    def learn(self, slot: Slot, step: Step) -> Update:
        trainer = self.after(slot.seed, slot.step - 1)
        self._place = None
        record = update(slot, step, trainer, self._run.config)
        self._place = slot.seed, slot.step
        return record
