"""What the stages write. Records are deterministic: no time, host or commit appears in one.

`position` is a problem's place in its step, `index` a rollout's place in its group. A note, its
screening, its replays and its decision carry the position and index of the failed rollout they serve.
"""

from enum import StrEnum
from typing import Literal

from rshd.schemas.base import Count, Frozen, Sha256
from rshd.schemas.packed import Floats32, Floats64, Ids
from rshd.schemas.slots import Stage


class Finish(StrEnum):
    STOP = "stop"
    LENGTH = "length"
    """Cut off by the token cap or by the end of the model's context."""
    OVERFLOW = "overflow"
    """The prompt alone fills the context, so nothing was sampled."""


class Sample(Frozen):
    prompt_ids: Ids
    ids: Ids
    """As sampled, with the stop token if there was one."""
    logprobs: Floats32
    finish: Finish
    text: str
    entropy: float | None = None
    """Of the distributions that its tokens were drawn from, summed, in nats. Format 1 has none."""


class Mark(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    """There is a reward, but no setting says whether it is a pass."""
    SKIPPED = "skipped"
    """The item that decides returned None. As in TRL, that is no error."""
    ERROR = "error"
    TIMEOUT = "timeout"


class Grade(Frozen):
    mark: Mark
    value: float | None = None
    """The reward: the weighted sum of the items. Null if one failed, or all returned None."""
    items: dict[str, float | None] = {}
    """What each item of the grader returned."""
    detail: str = ""
    """What went wrong in the grader. Of an exception only the type is kept, since its text may hold a secret."""

    @property
    def passed(self) -> bool:
        return self.mark is Mark.PASS

    @property
    def decided(self) -> bool:
        return self.mark in (Mark.PASS, Mark.FAIL)

    @property
    def broken(self) -> bool:
        return self.mark in (Mark.ERROR, Mark.TIMEOUT)


class Placed(Frozen):
    position: Count
    index: Count

    @property
    def place(self) -> tuple[int, int]:
        return self.position, self.index


class Rollout(Placed):
    problem: Count
    """Row of the run's training problems."""
    weights_sha256: Sha256
    """The trained parameters as they stood before the step's first sample."""
    sample: Sample
    grade: Grade


class Origin(StrEnum):
    FRESH = "fresh"
    REVISED = "revised"
    RETRY = "retry"
    """Second try, from the first-round prompt, after a note that was never replayed."""
    PLACEBO = "placebo"


class Note(Placed):
    origin: Origin
    sample: Sample | None
    """All that the policy wrote about this failure, its reasoning included. Null for the placebo."""
    donor: Placed | None = None
    """Shuffled arm: the failure whose sample is used here instead."""
    text: str
    """The note as screened and replayed."""
    finish: Finish


class Verdict(StrEnum):
    CLEAN = "clean"
    LEAKED = "leaked"
    MALFORMED = "malformed"
    UNSCREENED = "unscreened"
    """The screen failed or timed out, which rejects."""


class Leak(Frozen):
    """Where a note gives the answer away: `note[start:end]`, counted in code points."""

    start: Count
    end: Count
    reason: str


# The reason beside a verdict of clean, where there was nothing to screen the note against.
NOT_SCREENED = "not screened: the problem has no reference answer"


class Screening(Placed):
    verdict: Verdict
    reason: str = ""
    span: tuple[Count, Count] | None = None
    """Start and end, in code points, of the leak in the note's text."""


class Replay(Placed):
    replay: Count
    sample: Sample
    grade: Grade


class Outcome(StrEnum):
    ADMITTED = "admitted"
    NO_GAIN = "no_gain"
    LEAKED = "leaked"
    MALFORMED = "malformed"
    UNSCREENED = "unscreened"
    BARRED = "barred"
    """A rollout of the group neither passed nor failed, so the bar to beat is unknown."""
    OVERFLOW = "overflow"
    """Problem and note together fill the model's context."""


class Decision(Placed):
    outcome: Outcome
    group_passes: Count
    replay_passes: Count | None = None
    """Null when the note was not replayed."""
    picked: Count | None = None
    """The replay to distil; null unless admitted."""


class Scored(Placed):
    """A rollout's part in the GRPO term. Without a KL term, rollouts with zero advantage are not scored."""

    advantage: float
    mean_logprob: float
    reference: Floats32 | None = None
    """With a KL term, its log-probs under the weights that training began with."""


class Target(Placed):
    """A picked replay's part in the distillation term."""

    round: Count
    replay: Count
    teacher: Floats64
    student: Floats64


class Update(Frozen):
    scored: tuple[Scored, ...]
    targets: tuple[Target, ...]
    loss_grpo: float
    loss_aux: float
    loss: float
    gradient_norm: float
    """Before clipping."""
    teacher_gradients: Count
    """Picked replays whose teacher's scores got a gradient."""
    learning_rate: float | None = None
    """Format 1 has none."""
    step_l2: float
    """Distance that the trained parameters moved in this step."""
    delta_l2: float
    """Their distance from where the run began."""
    weights_before: Sha256
    """The trained parameters when the batch was scored."""
    weights_after: Sha256


class Evaluation(Placed):
    """A response to a held-out problem; `position` is the problem's row in its set."""

    set: str
    sample: Sample
    grade: Grade


class LossProbe(Frozen):
    """Chosen log-probs, sent through the real objective."""

    name: str
    teacher: tuple[tuple[float, ...], ...]
    student: tuple[tuple[float, ...], ...]
    loss_aux: float
    teacher_gradient: tuple[float, ...]
    student_gradient: tuple[float, ...]


class AdmissionProbe(Frozen):
    """A chosen note and chosen rewards, sent through the real screen and admit stages."""

    name: Literal["tie", "gain", "leak"]
    note: str
    group_size: Count
    group_passes: Count
    replays: Count
    replay_passes: Count
    outcome: Outcome


class WriterProbe(Frozen):
    """The digest of all that the note stage sent to the policy, given this reference."""

    answer: str
    input_sha256: Sha256


class Probes(Frozen):
    """Edge cases that a natural run seldom meets, as the code that ran treats them."""

    losses: tuple[LossProbe, ...]
    admissions: tuple[AdmissionProbe, ...]
    writers: tuple[WriterProbe, ...]


Record = Probes | Rollout | Note | Screening | Replay | Decision | Update | Evaluation

RECORD_TYPES: dict[Stage, type[Record]] = {
    Stage.PROBE: Probes,
    Stage.ROLLOUT: Rollout,
    Stage.NOTE: Note,
    Stage.SCREEN: Screening,
    Stage.REPLAY: Replay,
    Stage.ADMIT: Decision,
    Stage.UPDATE: Update,
    Stage.EVALUATE: Evaluation,
}
