"""L_aux a second time, in plain scalars, for the metrics and the audit. Nothing is shared with the trainer."""

import math
from collections.abc import Sequence

Rows = Sequence[Sequence[float]]


def token_weights(teacher: Rows, student: Rows, clip: float) -> list[float]:
    return [
        min(max(with_note - without, 0.0), clip)
        for teacher_row, student_row in zip(teacher, student, strict=True)
        for with_note, without in zip(teacher_row, student_row, strict=True)
    ]


def aux_loss(teacher: Rows, student: Rows, clip: float) -> float:
    logprobs = [logprob for row in student for logprob in row]
    products = [
        weight * logprob for weight, logprob in zip(token_weights(teacher, student, clip), logprobs, strict=True)
    ]
    return -math.fsum(products) / len(logprobs) if logprobs else 0.0
