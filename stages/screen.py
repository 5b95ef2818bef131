"""Stage 3: reject notes that are malformed or give the answer away."""

from rshd.schemas.config import Config
from rshd.schemas.records import NOT_SCREENED, Finish, Leak, Note, Screening, Verdict
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.tasks.interface import Task, Unscreened


def _flaw(note: Note, max_words: int) -> str | None:
    words = len(note.text.split())
    if note.finish is Finish.OVERFLOW:
        return "the writer's prompt fills the model's context"
    if note.finish is Finish.LENGTH:
        return "cut off"
    if words > max_words:
        return f"{words} words, more than {max_words}"
    return None if words else "empty"


def _judge(note: Note, found: Leak | Unscreened | None, screened: bool, max_words: int) -> Screening:
    verdict, reason, span = Verdict.CLEAN, "" if screened else NOT_SCREENED, None
    # A leak is named even in a malformed note, so that the count of leaks is whole.
    if isinstance(found, Leak):
        verdict, reason, span = Verdict.LEAKED, found.reason, (found.start, found.end)
    elif flaw := _flaw(note, max_words):
        verdict, reason = Verdict.MALFORMED, flaw
    elif found is not None:
        verdict, reason = Verdict.UNSCREENED, found.reason
    return Screening(position=note.position, index=note.index, verdict=verdict, reason=reason, span=span)


def screen(slot: Slot, step: Step, task: Task, config: Config) -> list[Screening]:
    notes, groups = step.notes(slot.round), step.groups()
    asked = [(task.train[groups[note.position].problem], note.text) for note in notes]
    return [
        _judge(note, found, bool(problem.answer or config.grading.screen), config.method.note_words)
        for note, (problem, _), found in zip(notes, asked, task.judge.find_leaks(asked), strict=True)
    ]
