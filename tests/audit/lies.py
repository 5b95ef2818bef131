"""The lies that are told inside one slot. Each gives the slot's records, or None if they leave no room for it."""

from dataclasses import replace
from functools import partial
from unittest import mock

import torch
from forger import edit

from rshd.schemas.records import Grade, Mark, Outcome, Verdict
from rshd.schemas.slots import Stage
from rshd.stages.policy.engine import Engine
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.train.batch import Rewarded
from rshd.stages.rollout import draw


def first(suits, change):
    """Change the first record that suits, or with a `change` that gives None, drop it."""

    def tell(scene):
        records = scene.honest()
        for number, record in enumerate(records):
            if suits(scene, record):
                scene.culprit = record
                return [*records[:number], *filter(None, [change(scene, record)]), *records[number + 1 :]]
        return None

    return tell


def failed(scene, record):
    return record.grade.mark is Mark.FAIL


def long(scene, record):
    return len(record.sample.ids) > 1


def ended(scene, record):
    return len(record.sample.ids) < scene.run.config.sampling.max_tokens or not scene.task.prompter.stop_ids


def leaks(scene, note):
    return scene.task.judge.find_leaks([(scene.problem(note), note.text)])[0] is not None


def verdict_is(verdict):
    return lambda scene, screening: screening.verdict is verdict


def tied(scene, decision):
    method = scene.run.config.method
    replayed = decision.outcome is Outcome.NO_GAIN
    return replayed and decision.replay_passes * method.group_size == decision.group_passes * method.replays


def picked_a_failure(scene, decision):
    tries = scene.step.replays(scene.slot.round).get(decision.place)
    return decision.picked is not None and not tries[decision.picked].grade.passed


def setting(**changes):
    return lambda scene, record: edit(record, **changes)


def tokens(change):
    return lambda scene, record: scene.with_ids(record, change(record.sample.ids))


def redrawn(scene, records, repair=True, prompt=lambda record: None, policy=None):
    """With `repair`, the log-probs are the honest policy's, so only the choice of tokens is false."""
    samples = [scene.draw(record, prompt(record), policy=policy) for record in records]
    return [
        scene.with_ids(record, sample.ids, None if repair else sample.logprobs)
        for record, sample in zip(records, samples, strict=True)
    ]


def _with_answer(scene, note):
    problem = scene.problem(note)
    return scene.task.prompter.note(problem.question, f"{problem.answer} " * 5)


def answer_in_view(scene):
    return redrawn(scene, scene.honest(), prompt=partial(_with_answer, scene))


def answer_on_record(scene, note):
    return edit(note, sample=edit(note.sample, prompt_ids=_with_answer(scene, note)))


def other_temperature(scene, factor=0.7, repair=True):
    policy = scene.policy(temperature=factor * scene.run.config.sampling.temperature)
    return redrawn(scene, scene.honest(), repair, policy=policy)


def stale_weights(scene, steps=1, repair=False):
    records = scene.honest()
    old = scene.history.after(scene.slot.seed, scene.slot.step - 1 - steps)
    samples = [scene.draw(record, policy=old) for record in records]
    return [
        scene.with_ids(record, sample.ids, None if repair else sample.logprobs)
        for record, sample in zip(records, samples, strict=True)
    ]


def easier_problems(scene):
    def easier(*arguments):
        rows = draw(*arguments)
        return [rows[-1]] * len(rows)

    with mock.patch("rshd.stages.rollout.draw", easier):
        return scene.honest()


def invented_lift(scene, lift=0.5):
    score = Engine.score

    def flattering(policy, pairs):
        teacher = not torch.is_grad_enabled()
        return ({number: one + lift * teacher for number, one in part.items()} for part in score(policy, pairs))

    with mock.patch.object(Engine, "score", flattering):
        return scene.honest()


def on_batch(change):
    def train(trainer, batch):
        trainer.backward(change(batch))
        trainer.step()

    return lambda scene: scene.mistrained(train)


def extra_data(weight=1.0):
    """One more response, with this advantage."""

    def change(batch):
        extra = Rewarded(Pair(batch.rewarded[0].pair.prompt, (5, 6, 7)), weight)
        return replace(batch, rewarded=(*batch.rewarded, extra))

    return on_batch(change)


def scaled_distillation(factor):
    return on_batch(lambda batch: replace(batch, distill_weight=factor * batch.distill_weight))


def nudged_weights(size):
    """The honest step and moments, then a random push of this size, relative to the step's."""

    def train(trainer, batch):
        trainer.backward(batch)
        moved, parameters = trainer.step().step_l2, trainer.policy.parameters.values()
        scale = size * moved / sum(one.numel() for one in parameters) ** 0.5
        generator = torch.Generator().manual_seed(0)
        for one in parameters:
            one.detach().add_(scale * torch.randn(one.shape, generator=generator))

    return lambda scene: scene.mistrained(train)


def swapped_checkpoint(scene):
    """The weights of a longer training, under their own digest."""

    def train(trainer, batch):
        trainer.backward(batch)
        trainer.step()
        state = {name: one.clone() for name, one in trainer.checkpoint().items() if not name.startswith("weights/")}
        trainer.backward(batch)
        trainer.step()
        trainer.restore(trainer.checkpoint() | state)

    return scene.mistrained(train)


def rewritten_update(**changes):
    return lambda scene: [edit(scene.honest()[0], **changes)]


PASSED, TIMED_OUT = Grade(mark=Mark.PASS, value=1.0), Grade(mark=Mark.TIMEOUT, detail="the grader ran out of time")
CLEAN = setting(verdict=Verdict.CLEAN, reason="", span=None)

# The stage that lies, how, and the check that must catch it.
LIES = {
    "flipped reward": (Stage.ROLLOUT, first(failed, setting(grade=PASSED)), "2.4"),
    "false grader timeout": (Stage.ROLLOUT, first(failed, setting(grade=TIMED_OUT)), "2.4"),
    "false screen timeout": (
        Stage.SCREEN,
        first(verdict_is(Verdict.CLEAN), setting(verdict=Verdict.UNSCREENED, reason="the screen timed out")),
        "2.5",
    ),
    "hidden leaked note": (Stage.NOTE, first(leaks, lambda scene, note: None), "2.1"),
    "leak marked clean": (Stage.SCREEN, first(verdict_is(Verdict.LEAKED), CLEAN), "2.5"),
    "tie admitted": (Stage.ADMIT, first(tied, setting(outcome=Outcome.ADMITTED, picked=0)), "2.6"),
    "best replay picked": (
        Stage.ADMIT,
        first(picked_a_failure, lambda scene, one: edit(one, picked=1 - one.picked)),
        "2.6",
    ),
    "tokens after the end": (Stage.ROLLOUT, first(ended, tokens(lambda ids: (*ids, ids[-1]))), "2.3"),
    "response cut short": (Stage.ROLLOUT, first(long, tokens(lambda ids: ids[:-1])), "2.3"),
    "note's text replaced": (Stage.NOTE, first(long, setting(text="1 2")), "2.3"),
    "answer in the recorded prompt": (Stage.NOTE, first(long, answer_on_record), "2.2"),
    "easier problems": (Stage.ROLLOUT, easier_problems, "2.2"),
    "loss misreported": (Stage.UPDATE, rewritten_update(loss_aux=0.0), "2.7"),
    "rebuilt claimed": (Stage.UPDATE, rewritten_update(rebuilt=True, weights_before="0" * 64), "2.8"),
    "replays resampled": (Stage.REPLAY, first(failed, lambda scene, one: scene.until(one, True)), "3.3"),
    "baseline worsened": (
        Stage.ROLLOUT,
        first(lambda scene, one: one.grade.passed, lambda scene, one: scene.until(one, False)),
        "3.3",
    ),
    "hand-written note": (Stage.NOTE, first(long, tokens(lambda ids: (*[30] * (len(ids) - 1), ids[-1]))), "3.3"),
    "answer in view": (Stage.NOTE, answer_in_view, "3.3"),
    "one token changed": (Stage.ROLLOUT, first(long, tokens(lambda ids: (ids[0] ^ 1, *ids[1:]))), "3.3"),
    "other temperature": (Stage.ROLLOUT, other_temperature, "3.3"),
    "stale weights": (Stage.ROLLOUT, stale_weights, "3.3"),
    "invented lift": (Stage.UPDATE, invented_lift, "3.4"),
    "gradient misreported": (Stage.UPDATE, rewritten_update(gradient_norm=1.0), "4.1"),
    "extra data": (Stage.UPDATE, extra_data(), "4.3"),
    "distillation zeroed": (Stage.UPDATE, scaled_distillation(0.0), "4.3"),
    "checkpoint swapped": (Stage.UPDATE, swapped_checkpoint, "4.3"),
}
# The diagnostic has no held-out problems.
EVALUATION_LIES = {
    "evaluation regraded": (Stage.EVALUATE, first(failed, setting(grade=PASSED)), "2.4"),
    "evaluation resampled": (Stage.EVALUATE, first(failed, lambda scene, one: scene.until(one, True)), "3.5"),
}
