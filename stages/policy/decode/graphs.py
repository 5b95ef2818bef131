"""Decoding on a GPU: the step is compiled, captured as a CUDA graph, and replayed in bursts.

Graphs belong to one call's cache and weights, and end with that call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.attention import AttentionSpec, KeyValues, Pair
from rshd.stages.policy.arithmetic.kernel import attend_spans
from rshd.stages.policy.decode.cache import SPARE
from rshd.stages.policy.decode.stepper import Field, Stepper
from rshd.stages.policy.model.packing import Integers

# Steps between looks at which sequences have stopped. What a sequence samples after its stop is discarded.
_BURST = SPARE


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    table: Tensor
    scores: Tensor


def _padded(sequences: int) -> int:
    """Few sizes, since padding costs little attention and small products are bound by reading the weights."""
    return max(16, 1 << (sequences - 1).bit_length()) if sequences <= 128 else -(-sequences // 64) * 64


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """Capturing needs a side stream, and cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


@dataclass
class GraphStepper(Stepper):
    _graphs: dict[int, _Graph] = field(default_factory=dict)

    @cached_property
    def _pool(self) -> "torch.cuda._POOL_HANDLE":
        return torch.cuda.graph_pool_handle()

    def advance(self, table: Integers) -> tuple[Tensor, Tensor]:
        sequences = table.shape[1]
        size = _padded(sequences)
        if size not in self._graphs:
            self._graphs[size] = self._capture(size)
        graph, state, last_scores = self._graphs[size]
        filled = self._padding(size)
        filled[:, :sequences] = torch.from_numpy(table)
        state.copy_(filled)
        steps = min(_BURST, int((table[Field.LIMIT] - table[Field.LENGTH]).min()))
        tokens, scores = state.new_empty(steps, size), last_scores.new_empty(steps, *last_scores.shape)
        for step in range(steps):
            graph.replay()
            tokens[step], scores[step] = state[Field.TOKEN], last_scores
        return tokens.cpu()[:, :sequences], scores.cpu()[:, :sequences]

    def _padding(self, size: int) -> Tensor:
        """Sequences without a prefix, which all store the same keys in the cache's spare places."""
        table = torch.zeros(len(Field), size, dtype=torch.int64)
        table[Field.START] = self.cache.spare
        return table

    def step_in_place(self, state: Tensor) -> Tensor:
        """Its sizes and its kernels do not depend on the values in `state`."""
        start, length, prefix_start, prefix_length = state[: Field.TOKEN]
        numbers = torch.arange(len(start), device=state.device)
        spans = torch.stack(
            [numbers, torch.ones_like(start), prefix_length + length, start, prefix_start, prefix_length]
        )

        def read(queries: Pair, stored: KeyValues, spec: AttentionSpec) -> Sequence[Tensor]:
            found: Sequence[Tensor] = attend_spans(queries, stored, spans, 1, spec)
            return found

        tokens, scores = self.step(state, read)
        state[Field.TOKEN].copy_(tokens)
        state[Field.LENGTH].add_(1)
        return scores

    def _capture(self, size: int) -> _Graph:
        device = self.network.device
        state = self._padding(size).to(device)
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(_stream(device)):
            # Nothing may be compiled during a capture. A step of padding alone leaves the live cache as it is.
            self.step_in_place(state)
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                scores = self.step_in_place(state)
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        return _Graph(graph, state, scores)
