"""Stage 2: for every failure, the policy writes a corrective note, without seeing the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from rshd.schemas.config import Arm, Config
from rshd.schemas.records import Finish, Mark, Note, Origin, Outcome, Placed, Rollout, Sample
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.generate import generate
from rshd.stages.policy.interface import Sampler
from rshd.stages.streams import Stream
from rshd.stages.tasks.chat import final_text
from rshd.stages.tasks.interface import Prompt, Task, Tested

_OPEN, _CLOSE = "<note>", "</note>"


@dataclass(frozen=True)
class _Ask:
    failure: Rollout
    origin: Origin
    tested: Tested | None = None


def _asks(step: Step, round_: int) -> list[_Ask]:
    failures = {rollout.place: rollout for rollout in step.rollouts if rollout.grade.mark is Mark.FAIL}
    if round_ == 1:
        return [_Ask(failure, Origin.FRESH) for failure in failures.values()]
    notes, replays = {note.place: note for note in step.notes(round_ - 1)}, step.replays(round_ - 1)
    asks = []
    for decision in step.decisions(round_ - 1):
        if decision.outcome is Outcome.NO_GAIN:
            tries = replays[decision.place]
            wrong = [replay.sample.text for replay in tries if replay.grade.mark is Mark.FAIL]
            tested = Tested(notes[decision.place].text, sum(one.grade.passed for one in tries), len(tries), wrong)
            asks.append(_Ask(failures[decision.place], Origin.REVISED, tested))
        elif decision.outcome not in (Outcome.ADMITTED, Outcome.BARRED):
            # Back to the first-round prompt: the screen's verdict would tell the writer about the answer.
            asks.append(_Ask(failures[decision.place], Origin.RETRY))
    return asks


def _prompt(ask: _Ask, task: Task) -> Prompt:
    question, response = task.train[ask.failure.problem].question, ask.failure.sample.text
    if ask.tested is None:
        return task.prompter.note(question, response)
    return task.prompter.revision(question, response, ask.tested)


def note_in(sample: Sample) -> tuple[str, Finish]:
    """The last closed note, which has ended; else what follows an opening tag; else all that the writer wrote."""
    written, closed, _ = (text := final_text(sample.text, thinking=False)).rpartition(_CLOSE)
    if closed and _OPEN in written:
        return written.rpartition(_OPEN)[2].partition(_CLOSE)[0].strip(), Finish.STOP
    return text.rpartition(_OPEN)[2].strip(), sample.finish


def _shuffle(slot: Slot, notes: Sequence[Note], problems: Sequence[int]) -> list[Note]:
    """Give each failure a note written about another problem; with no other problem, an empty one."""
    others = {
        own: [note for note, problem in zip(notes, problems, strict=True) if problem != own] for own in set(problems)
    }
    swapped = []
    for note, problem in zip(notes, problems, strict=True):
        if choices := others[problem]:
            donor = choices[Stream.at(slot, *note.place, replay=1).below(len(choices))]
            place = Placed(position=donor.position, index=donor.index)
            swapped.append(note.model_copy(update={"donor": place, "text": donor.text, "finish": donor.finish}))
        else:
            swapped.append(note.model_copy(update={"text": ""}))
    return swapped


def write_notes(slot: Slot, step: Step, task: Task, sampler: Sampler, config: Config) -> list[Note]:
    asks = _asks(step, slot.round)
    places = [ask.failure.place for ask in asks]
    if config.method.arm is Arm.PLACEBO:
        text = task.prompter.placebo
        return [
            Note(
                position=position,
                index=index,
                origin=Origin.PLACEBO,
                sample=None,
                text=text,
                finish=Finish.STOP,
            )
            for position, index in places
        ]
    prompts = [(_prompt(ask, task), Stream.at(slot, *ask.failure.place)) for ask in asks]
    samples = generate(sampler, task.prompter, prompts, config.sampling.note_tokens)
    notes = [
        Note(position=position, index=index, origin=ask.origin, sample=sample, text=text, finish=finish)
        for (position, index), ask, sample, (text, finish) in zip(
            places, asks, samples, map(note_in, samples), strict=True
        )
    ]
    if config.method.arm is Arm.SHUFFLED:
        return _shuffle(slot, notes, [ask.failure.problem for ask in asks])
    return notes
