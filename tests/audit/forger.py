"""An author who tells one lie. The real runner and store do the rest, so every later record, digest and metric fits."""

import os
import shutil
from array import array
from dataclasses import dataclass, replace
from unittest import mock

from rshd.audit.results import named
from rshd.metrics.remarks import remarks
from rshd.metrics.totals import run_metrics, spreads
from rshd.receipts import digests, layout, store
from rshd.receipts.run import Run
from rshd.schemas.records import Finish
from rshd.schemas.slots import Stage, run_slots
from rshd.stages.generate import generate, shown
from rshd.stages.policy.interface import Pair
from rshd.stages.streams import Stream
from rshd.stages.update import batch_of
from rshd.train import runner
from rshd.train.weight_history import WeightHistory

_compute = runner.compute


def edit(record, **changes):
    return record.model_copy(update=changes)


def clone(run, out):
    """The files are shared with the original, so replace them and never write into them."""
    return shutil.copytree(run.path, out, copy_function=os.link)


@dataclass
class Scene:
    """One slot as it is about to be written."""

    slot: object
    step: object
    task: object
    history: object
    run: Run
    culprit: object = None
    """The false record, where the lie is confined to one."""

    def honest(self):
        return list(_compute(self.slot, self.step, self.task, self.history, self.run))

    @property
    def trainer(self):
        done = self.slot.step if self.slot.stage is Stage.EVALUATE else self.slot.step - 1
        return self.history.after(self.slot.seed, done)

    def problem(self, record):
        if self.slot.stage is Stage.EVALUATE:
            return self.task.problems[f"eval-{record.set}"][record.position]
        return self.task.train[self._row(record)]

    def _row(self, record):
        return record.problem if self.slot.stage is Stage.ROLLOUT else self.step.groups()[record.position].problem

    def draw(self, record, prompt=None, attempt=0, policy=None):
        """The record's sample, drawn again from another prompt, stream or policy."""
        stream = Stream.at(self.slot, *record.place, getattr(record, "replay", 0) + 100 * attempt)
        sampling = self.run.config.sampling
        limit = sampling.note_tokens if self.slot.stage is Stage.NOTE else sampling.max_tokens
        asked = [(prompt or record.sample.prompt_ids, stream)]
        return generate(policy or self.trainer, self.task.prompter, asked, limit)[0]

    def with_ids(self, record, ids, logprobs=None):
        """The record with other tokens, their true log-probs, and the text, ending and grade that they give."""
        prompter, ids = self.task.prompter, tuple(ids)
        (true,) = self.trainer.policy.examine([Pair(record.sample.prompt_ids, ids)], [0])
        logprobs = tuple(array("f", logprobs or true.logprobs))
        finish = Finish.STOP if not prompter.stop_ids or ids[-1] in prompter.stop_ids else Finish.LENGTH
        sample = edit(
            record.sample,
            ids=ids,
            logprobs=logprobs,
            finish=finish,
            text=prompter.decode([ids])[0],
            entropy=true.entropy,
        )
        if self.slot.stage is Stage.NOTE:
            return edit(record, sample=sample, text=sample.text.strip(), finish=finish)
        data = f"eval-{record.set}" if self.slot.stage is Stage.EVALUATE else "train"
        return edit(
            record,
            sample=sample,
            grade=self.task.judge.grade(data, [(self.problem(record), [shown(sample, prompter)])])[0][0],
        )

    def until(self, record, passed):
        tries = (self.with_ids(record, self.draw(record, attempt=number).ids) for number in range(1, 200))
        return next(one for one in tries if one.grade.passed == passed)

    def mistrained(self, train):
        """The honest update's figures, on the weights that `train(trainer, batch)` leaves."""
        trainer = self.trainer
        before = {name: tensor.detach().clone() for name, tensor in trainer.checkpoint().items()}
        (record,) = self.honest()
        trainer.restore(before)
        train(trainer, batch_of(self.step, self.run.config, trainer.reference))
        return [edit(record, weights_after=trainer.digest())]

    def policy(self, **changes):
        return replace(self.trainer.policy, **changes)


def retell(honest, out, stage, tell, step=None):
    """Make the last seed again from a step on, by default its last, with the first lie that `tell` finds room for.

    `tell(scene)` gives the slot's records, or None. Returns the run, and where the lie stands.
    """
    config = honest.config
    seed, step = config.seeds[-1], step or config.steps
    run, told = Run(clone(honest, out)), []
    (out / layout.SEAL).unlink()
    dropped = [slot for slot in run_slots(config) if slot.seed == seed and slot.step >= step]
    for slot in dropped[[slot.stage for slot in dropped].index(stage) :]:
        shutil.rmtree(out / slot.path)

    def compute(*arguments):
        scene = Scene(*arguments)
        records = tell(scene) if scene.slot.stage is stage and not told else None
        if records is None:
            return scene.honest()
        told.append(named(scene.slot, scene.culprit))
        return records

    # The honest runner would stop at weights that the records do not give.
    with (
        mock.patch.object(runner, "compute", compute),
        mock.patch.object(WeightHistory, "_recorded", return_value=set()),
    ):
        runner.advance(run, runner.RunOptions())
    runner.seal(run)
    if not told:
        raise LookupError("the honest run has no room for this lie")
    return run, told[0]


def reissue(honest, out, plan=None, files=None, rewrite=None, seeds=None):
    """The same records under new receipts, perhaps with another plan and other inputs.

    `rewrite(slot, parts)` may change what is written for a slot, and `seeds` replaces the seal's metrics.
    """
    files = {name: honest.input(name) for name in honest.plan_receipt.digests} | (files or {})
    files = {name: data for name, data in files.items() if data is not None}
    source = {name.removeprefix(layout.SOURCE): one for name, one in files.items() if name.startswith(layout.SOURCE)}
    listing = (plan or honest.plan).source.uncopied | {name: digests.of_bytes(one) for name, one in source.items()}
    run = store.create(out, edit(plan or honest.plan, source_sha256=digests.of_listing(listing)), files)
    with store.writing(run) as writer:
        for slot in run_slots(run.config):
            work, kept = honest.receipt(slot).predicate, honest.checkpoint(slot)
            parts = {
                "records": honest.records(slot),
                "metrics": work.metrics,
                "environment": work.environment,
                "seconds": work.seconds,
                "checkpoint": kept.read_bytes() if kept else None,
            }
            writer.write(slot, **parts | (rewrite(slot, parts) or {} if rewrite else {}))
        seeds = seeds or run_metrics(run)
        writer.seal(seeds, spreads(seeds), remarks(run.plan, seeds))
    return run


def elsewhere(slot, parts):
    """For `reissue`: claim another machine, other libraries and another way of working."""
    other = {"device": "another", "libraries": {"torch": "0"}, "threads": 9, "processes": 9, "token_budget": 10**9}
    return {"environment": edit(parts["environment"], **other)}
