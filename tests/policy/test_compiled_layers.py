"""A GPU decodes through compiled layers. Tracing them, which a new transformers can break, needs none."""

from dataclasses import replace

import pytest
import torch
from plain_policy import DEVICE, mixed_requests, moved_policy, settings

from rshd.stages.policy.decode.stepper import Stepper
from rshd.stages.policy.model.network import Mode


class Traced(Stepper):
    def step(self, table, attend, mode):
        return super().step(table, attend, Mode.COMPILED)


@pytest.mark.skipif(DEVICE == "cuda", reason="on a GPU every other test samples through compiled layers")
def test_a_layer_is_one_graph_for_all_layers_and_row_counts(tiny):
    folder = tiny("qwen3")
    policy = moved_policy(settings(folder), folder, stop_ids=())
    requests, graphs = mixed_requests(max_tokens=5), []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    with torch.compiler.set_stance(force_backend=backend):
        assert replace(policy, stepper=Traced).sample(requests) == policy.sample(requests)
    assert len(graphs) == 1
