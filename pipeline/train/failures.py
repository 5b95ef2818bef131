"""The ways in which a long run stops, each turned into one message that says what to do."""

import errno
import shlex
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.records import Evaluation, Mark, Record, Replay, Rollout
from rshd.schemas.slots import Slot, Stage
from rshd.stages.tasks.workers.retry import Outage


class Interrupted(KeyboardInterrupt):
    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def _terminate(number: int, _frame: object) -> None:
    raise Interrupted("", number)


def out_of_memory(error: BaseException) -> bool:
    # Torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError) or any(text in str(error) for text in ("out of memory", "allocate memory"))


@contextmanager
def explained(run: Run) -> Iterator[None]:
    resume = f"rshd resume {shlex.quote(str(run.path))}"
    kept = "Every finished slot is kept."
    main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if main else None
    try:
        yield
    except KeyboardInterrupt as stop:
        number = stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT
        raise Interrupted(f"stopped. {kept} Finish the run with `{resume}`.", number) from None
    except Outage as error:
        raise Refused(f"{error}. {kept} Once that is mended, finish the run with `{resume}`.") from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error)
        advice = "the disk is full. Make room" if full else f"{error}. Mend that"
        raise Refused(f"{advice}, then finish the run with `{resume}`. {kept}") from None
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        raise Refused(f"out of memory. {kept} Go on under a lower budget: `{resume} --token-budget N`.") from None
    finally:
        if main:
            signal.signal(signal.SIGTERM, previous)


def refuse_unusable_grades(slot: Slot, records: Sequence[Record], config: Config) -> None:
    """Some failures are recorded and bounded by the gate. Nothing but failures would train on nothing."""
    grades = [record.grade for record in records if isinstance(record, Rollout | Replay | Evaluation)]
    if grades and slot.stage is not Stage.REPLAY and all(grade.broken for grade in grades):
        raise Refused(
            f"{slot}: the grader failed on all {len(grades)} responses, first with: {grades[0].detail}. Every "
            "finished slot is kept. If the cause lies outside the grader's code, mend it and use `rshd resume`; "
            "otherwise mend the grader and start a new run."
        )
    unclear = next((grade for grade in grades if grade.mark is Mark.UNDECIDED), None)
    if unclear and config.method.round_numbers and slot.stage is not Stage.EVALUATE:
        raise Refused(
            f"{slot}: notes rest on pass or fail, and the grader gave {unclear.items}, which is neither. Start a new "
            "run with grading.threshold set to the least reward that is a pass; or, if the reward is a sum, list its "
            "parts as the grader and set grading.pass_by; or train on the rewards alone with method.arm=grpo."
        )
