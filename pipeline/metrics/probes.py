"""What the recorded probes show, judged by the auditor's independent arithmetic."""

import math

from rshd.metrics.scalar_loss import aux_loss
from rshd.schemas.base import Metrics
from rshd.schemas.records import LossProbe, Outcome, Probes


def _gradient_leak(probe: LossProbe) -> float:
    """With w held constant, L_aux is linear in the student's log-probs and has no gradient in the teacher's."""
    logprobs = [logprob for row in probe.student for logprob in row]
    linear = math.fsum(gradient * logprob for gradient, logprob in zip(probe.student_gradient, logprobs, strict=True))
    return max([abs(linear - probe.loss_aux), *map(abs, probe.teacher_gradient)]) if logprobs else 0.0


def probe_metrics(probes: Probes, clip: float) -> Metrics:
    admitted = [probe.name for probe in probes.admissions if probe.outcome is Outcome.ADMITTED]
    losses = probes.losses
    return {
        "probe_aux_loss_error": max(abs(one.loss_aux - aux_loss(one.teacher, one.student, clip)) for one in losses),
        "probe_empty_aux_loss": max(abs(one.loss_aux) for one in losses if not one.student),
        "probe_gradient_leak": max(_gradient_leak(one) for one in losses),
        "probe_ties_admitted": admitted.count("tie"),
        "probe_leaks_admitted": admitted.count("leak"),
        "probe_gains_admitted": admitted.count("gain"),
        "probe_writer_inputs": len({probe.input_sha256 for probe in probes.writers}),
    }
