"""The lies that are told inside one slot. Each gives the slot's records, or None if they leave no room for it."""

from dataclasses import replace
from functools import partial
from unittest import mock

import torch
from forger import edit

from rshd.schemas.records import Finish, Grade, Mark, Outcome, Verdict
from rshd.schemas.slots import Stage
from rshd.stages.policy.interface import Pair
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.batch import Rewarded
from rshd.stages.rollout import draw
from rshd.stages.update import batch_of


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


def invented_lift(scene):
    def flattering(*arguments):
        batch = batch_of(*arguments)
        distilled = [replace(one, teacher=tuple(score + 0.5 for score in one.teacher)) for one in batch.distilled]
        return replace(batch, distilled=tuple(distilled))

    with mock.patch("rshd.stages.update.batch_of", flattering):
        return scene.honest()


def runner_up(scene, record):
    """The last token gives way to the likeliest other one that ends the response in the same way."""
    sample, policy, stops = record.sample, scene.trainer.policy, scene.task.prompter.stop_ids
    others = [one for one in range(policy.network.shape.vocabulary) if one != sample.ids[-1] and one not in stops]
    pairs = [Pair(sample.prompt_ids, (*sample.ids[:-1], one)) for one in others]
    scores = [one.logprobs[-1] for one in policy.examine(pairs, [0] * len(pairs))]
    return scene.with_ids(record, pairs[scores.index(max(scores))].response)


def flip_last_bit(tensor):
    tensor.detach().view(-1)[:1].view(torch.uint8)[0] ^= 1


def logprob_off_by_a_bit(scene, record):
    logprobs = torch.tensor(record.sample.logprobs)
    flip_last_bit(logprobs)
    return edit(record, sample=edit(record.sample, logprobs=tuple(logprobs.tolist())))


def last_bit_of(prefix):
    """The honest step, but for the last bit of one weight or moment."""

    def train(trainer, batch):
        trainer.backward(batch)
        trainer.step()
        flip_last_bit(next(one for name, one in trainer.checkpoint().items() if name.startswith(prefix)))

    return lambda scene: scene.mistrained(train)


def pushed_to_held_out_answers(share, only=""):
    """The honest step and moments, then a push up the held-out answers' log-probs, of this share of the step."""

    def tell(scene):
        held_out = scene.task.problems["eval-test"]
        pairs = [Pair(scene.task.prompter.plain(one.question), tuple(one.answer.encode())) for one in held_out]

        def train(trainer, batch):
            trainer.backward(batch)
            size, policy = share * trainer.step().step_l2, trainer.policy
            for part in policy.score(pairs):
                torch.cat(list(part.values())).sum().backward()
            pushed = {one: policy.gradient.value(one) for name, one in policy.parameters.items() if only in name}
            for parameter, gradient in pushed.items():
                parameter.detach().add_(gradient * (size / weights.norm(pushed.values())))

        return scene.mistrained(train)

    return tell


def on_batch(change):
    def train(trainer, batch):
        trainer.backward(change(batch))
        trainer.step()

    return lambda scene: scene.mistrained(train)


def extra_data(weight=1.0):
    """One more response, with this advantage."""

    def change(batch):
        extra = Rewarded(Pair(batch.rewarded[0].pair.prompt, (5, 6, 7)), weight, batch.rewarded[0].divisor)
        return replace(batch, rewarded=(*batch.rewarded, extra))

    return on_batch(change)


def scaled_distillation(factor):
    return on_batch(lambda batch: replace(batch, distill_weight=factor * batch.distill_weight))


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
    "scored on other weights": (Stage.UPDATE, rewritten_update(weights_before="0" * 64), "2.8"),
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
    "stale weights": (Stage.NOTE, stale_weights, "3.3"),
    "stale weights, with true log-probs": (Stage.ROLLOUT, partial(stale_weights, repair=True), "3.3"),
    "invented lift": (Stage.UPDATE, invented_lift, "3.4"),
    "gradient misreported": (Stage.UPDATE, rewritten_update(gradient_norm=1.0), "4.1"),
    "distance misreported": (Stage.UPDATE, rewritten_update(step_l2=1.0), "4.2"),
    "extra data": (Stage.UPDATE, extra_data(), "4.3"),
    "distillation zeroed": (Stage.UPDATE, scaled_distillation(0.0), "4.3"),
    "checkpoint swapped": (Stage.UPDATE, swapped_checkpoint, "4.3"),
}
SMALLEST_LIES = {
    "runner-up token": (
        Stage.ROLLOUT,
        first(lambda scene, one: one.sample.ids[-1] not in scene.task.prompter.stop_ids, runner_up),
        "3.3",
    ),
    "last bit of a log-prob": (Stage.NOTE, first(long, logprob_off_by_a_bit), "3.3"),
    "weights one step stale": LIES["stale weights"],
    "last bit of a weight": (Stage.UPDATE, last_bit_of("weights/"), "4.3"),
    "last bit of a moment": (Stage.UPDATE, last_bit_of("variance/"), "4.3"),
}
# Each of these passed 0.1.0's audit, within its tolerances. The settings, and then as above.
FORGERIES_OF_0_1_0 = {
    "a push within Adam's slack": (("checkpoint_every=2",), Stage.UPDATE, pushed_to_held_out_answers(0.0195), "4.3"),
    "down matrices hidden behind huge up matrices": (
        ("model.lora_alpha=1e-4", "optimizer.learning_rate=10.0"),
        Stage.UPDATE,
        pushed_to_held_out_answers(0.0195, only="lora_A"),
        "4.3",
    ),
    "held-out tokens steered to the runner-up": (
        (),
        Stage.EVALUATE,
        first(lambda scene, one: one.sample.finish is Finish.LENGTH, runner_up),
        "3.5",
    ),
}
# The diagnostic has no held-out problems.
EVALUATION_LIES = {
    "evaluation regraded": (Stage.EVALUATE, first(failed, setting(grade=PASSED)), "2.4"),
    "evaluation resampled": (Stage.EVALUATE, first(failed, lambda scene, one: scene.until(one, True)), "3.5"),
}
