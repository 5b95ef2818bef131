"""Level 4: each change of the weights is the one that the recorded batch gives.

T is a response's tokens.
"""

from collections.abc import Mapping
from itertools import islice

import torch
from torch import Tensor

from rshd.audit.model.samples import student_pairs
from rshd.audit.model.tolerances import Tolerances
from rshd.audit.results import Results, expect
from rshd.audit.rules import method, plain
from rshd.schemas.config import MethodConfig, OptimizerConfig
from rshd.schemas.slots import Slot
from rshd.schemas.step import Step
from rshd.stages.policy.interface import Pair, Policy
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.trainer import WEIGHTS

Tensors = Mapping[str, Tensor]

# A gradient below this is rounding, and has no direction to compare.
SMALLEST_GRADIENT = 1e-6


def plain_backward(policy: Policy, step: Step, config: MethodConfig) -> None:
    """Leave the gradient on the parameters. The loss is linear in the log-probs, so scalar gradients define it.

    The lift is the recorded one, which check 3.4 has confirmed: where it is small, recomputing it in
    another environment would give other weights `w` and another gradient.
    """
    pairs, gradients = [], []
    for rollout, gain in method.rewarded(step, config):
        ids = rollout.sample.ids
        pairs.append(Pair(rollout.sample.prompt_ids, ids))
        gradients.append([-gain / (len(ids) * len(step.rollouts)) for _ in ids])
    teacher, student = [one.teacher for one in step.update.targets], [one.student for one in step.update.targets]
    flat = iter(plain.aux_gradients(teacher, student, config.lift_clip))
    pairs += student_pairs(step, config)
    gradients += [[config.distill_weight * gradient for gradient in islice(flat, len(row))] for row in student]
    for parameter in policy.parameters.values():
        parameter.grad = torch.zeros_like(parameter)
    for part in policy.score(pairs):
        gradients_T = [logprobs_T.new_tensor(gradients[number]) for number, logprobs_T in part.items()]
        torch.autograd.backward(list(part.values()), gradients_T)


def relative(error: float, size: float, floor: float) -> float:
    """An error within the floor counts as none."""
    return 0.0 if error <= floor else (error - floor) / size if size else float("inf")


def rounding(tensors: Tensors) -> float:
    """The norm of one unit in the last place of every value."""
    return weights.norm(tensors.values()) * torch.finfo(next(iter(tensors.values())).dtype).eps


def _part(state: Tensors, prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): one for name, one in state.items() if name.startswith(prefix)}


def _error(found: Tensors, own: Tensors, start: Tensors, decay: float = 1.0) -> float:
    """Relative to what the rebuilt steps added, since most of a weight or a moment is carried over."""
    added = weights.norm(one.detach().cpu() - decay * start[name] for name, one in own.items())
    return relative(weights.distance(own, found), added, rounding(own))


def _adam(start: Tensors, found: Tensors, config: OptimizerConfig) -> dict[str, Tensor]:
    """The weights that the stored moments give, by the textbook formula."""
    first, second = (1 - beta ** int(found["steps"]) for beta in config.betas)
    rate, moved = config.learning_rate, {}
    for name, before in _part(start, WEIGHTS).items():
        mean, variance = found[f"mean/{name}"] / first, found[f"variance/{name}"] / second
        moved[name] = before * (1 - rate * config.weight_decay) - rate * mean / (variance.sqrt() + config.epsilon)
    return moved


def check_change(
    slot: Slot,
    start: Tensors,
    own: Tensors,
    found: Tensors,
    config: OptimizerConfig,
    bounds: Tolerances,
    results: Results,
) -> None:
    """Check 4.2: a checkpoint against the state that was rebuilt from the one before it, `start`."""
    expect(slot, "steps in the checkpoint", int(own["steps"]), int(found["steps"]))
    steps, where = int(own["steps"]) - int(start["steps"]), f"{slot}, checkpoint"
    stored, rebuilt, before = (_part(state, WEIGHTS) for state in (found, own, start))
    if config.name == "sgd":
        results.within(where, "weight_change_error", _error(stored, rebuilt, before), bounds.gradient)
        return
    for prefix, beta, power in zip(("mean/", "variance/"), config.betas, (1, 2), strict=True):
        error = _error(_part(found, prefix), _part(own, prefix), _part(start, prefix), beta**steps)
        results.within(where, "moment_error", error / power, bounds.gradient)
    results.within(where, "weight_change_error", _error(stored, rebuilt, before), bounds.change)
    if steps == 1:
        error = _error(stored, _adam(start, found, config), before)
        results.within(where, "optimizer_error", error, bounds.optimizer)
