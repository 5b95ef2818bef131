"""Run by test_kernel.py under Triton's interpreter, which has to be chosen before Triton is imported."""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
from plain_policy import mixed_requests, moved_policy, pairs_of, scored, settings

from rshd.stages.policy import known_answers
from rshd.stages.policy.arithmetic import kernel, route
from rshd.stages.policy.decode.graphs import GraphStepper, _Graph

# The interpreter has no bfloat16 product.
KERNEL = route.Route(torch.float32, kernel=True)


class Uncaptured(GraphStepper):
    """A GPU's decoding loop, with its padding and its bursts. Each replay runs the step itself."""

    def _capture(self, size):
        state, scores = self._padding(size), torch.zeros(size, 2)
        return _Graph(mock.Mock(replay=lambda: scores.copy_(self.step_in_place(state))), state, scores)


def work(policy):
    requests = mixed_requests(sizes=(2, 1, 1), lengths=(62, 131, 1), max_tokens=5)
    completions = policy.sample(requests)
    return completions, [one.tolist() for one in scored(policy, pairs_of(requests, completions))]


for folder in map(Path, sys.argv[1:]):
    policy = moved_policy(settings(folder, precision="bfloat16"), folder)
    expected, answer = work(policy), known_answers.answer(torch.device("cpu"), "bfloat16")
    with (
        mock.patch.object(route, "current", KERNEL),
        mock.patch.object(kernel, "constants", wraps=kernel.constants) as calls,
    ):
        assert known_answers.answer(torch.device("cpu"), "bfloat16") == answer
        assert work(replace(policy, stepper=Uncaptured)) == expected
    print(calls.call_count)
