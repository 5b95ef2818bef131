"""Decoding on a GPU: the step is compiled, captured as a CUDA graph, and replayed in bursts.

Graphs belong to one call's cache and weights, and end with that call.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from rshd.stages.policy.decode.kernel import decode_attention
from rshd.stages.policy.decode.stepper import Field, Stepper
from rshd.stages.policy.model.network import AttentionSpec, Mode
from rshd.stages.policy.model.packing import Integers

# Steps between looks at which sequences have stopped. What a sequence samples after its stop is discarded.
_BURST = 16
# The compiler tunes for the first size that it sees, so that size must not depend on the run's history.
_COMPILED_FOR = 112


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    table: Tensor
    logprobs: Tensor


def _padded(sequences: int) -> int:
    """Few sizes, since padding costs no attention and small products are bound by reading the weights."""
    return max(16, 1 << (sequences - 1).bit_length()) if sequences <= 128 else -(-sequences // 64) * 64


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """Capturing needs a side stream, and cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


@dataclass
class GraphStepper(Stepper):
    _graphs: dict[int, _Graph] = field(default_factory=dict)
    _pool: torch.cuda._POOL_HANDLE = field(default_factory=torch.cuda.graph_pool_handle)

    def advance(self, table: Integers) -> tuple[Tensor, Tensor]:
        sequences = table.shape[1]
        size = _padded(sequences)
        if size not in self._graphs:
            self._graphs[size] = self._capture(size)
        graph, state, last_logprobs = self._graphs[size]
        filled = self._padding(size)
        filled[:, :sequences] = torch.from_numpy(table)
        state.copy_(filled)
        steps = min(_BURST, int((table[Field.LIMIT] - table[Field.LENGTH]).min()))
        tokens, logprobs = state.new_empty(steps, size), last_logprobs.new_empty(steps, size)
        for step in range(steps):
            graph.replay()
            tokens[step], logprobs[step] = state[Field.TOKEN], last_logprobs
        return tokens.cpu()[:, :sequences], logprobs.cpu()[:, :sequences]

    def _padding(self, size: int) -> Tensor:
        table = torch.zeros(len(Field), size, dtype=torch.int64)
        table[Field.PREFIX] = -1
        return table

    def _step_in_place(self, state: Tensor) -> Tensor:
        def attend(layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
            stored = self.cache.prefixes.data[layer], self.cache.sequences.data[layer]
            return decode_attention(q_NHD, k_NKD, v_NKD, *stored, state[: Field.LENGTH + 1], spec)

        tokens, logprobs = self.step(state, attend, Mode.COMPILED)
        state[Field.TOKEN].copy_(tokens)
        state[Field.LENGTH].add_(1)
        return logprobs

    def _capture(self, size: int) -> _Graph:
        device = self.network.device
        state = self._padding(size).to(device)
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(_stream(device)):
            # Nothing may be compiled during a capture. Steps of padding alone leave the cache as it is.
            if not self._graphs:
                self._step_in_place(self._padding(_COMPILED_FOR).to(device))
            self._step_in_place(state)
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                logprobs = self._step_in_place(state)
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        return _Graph(graph, state, logprobs)
