"""A short causal convolution of each channel on its own, and LFM2's layer around it.

Shapes: N tokens, S segments, C channels. A state holds the last inputs, one fewer than there are taps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic.elementary import in_order
from rshd.stages.policy.arithmetic.route import fused
from rshd.stages.policy.model.linear import linear
from rshd.stages.policy.model.network import Attend
from rshd.stages.policy.model.operators import Workspace, add_bias_gradient, column_totals
from rshd.stages.policy.model.packing import Integers, runs
from rshd.stages.policy.model.recurrence import Recurrence, Scan, on


@fused
def _weighted(inputs: Sequence[Tensor], taps: Tensor) -> Tensor:
    return in_order([one * taps[number] for number, one in enumerate(inputs)])


class Convolution(Recurrence):
    def __init__(self, original: Any, workspace: Workspace) -> None:
        super().__init__()
        self._affine, self._workspace = (original.weight, original.bias), workspace
        self._reach = original.kernel_size[0] - 1
        self.state_shape = self._reach, original.in_channels

    def _taps(self) -> Tensor:
        """The earliest input's first."""
        taps: Tensor = self._affine[0].detach()[:, 0].T.to(self._workspace.dtype).contiguous()
        return taps

    def _convolve(self, inputs: Sequence[Tensor]) -> Tensor:
        y, bias = _weighted([one.detach() for one in inputs], self._taps()), self._affine[1]
        return y if bias is None else y + bias.detach()

    def _shifts(self, line: Tensor) -> list[Tensor]:
        return [line[shift : len(line) - self._reach + shift].detach() for shift in range(self._reach + 1)]

    def _places(self, lengths_S: Integers, like: Tensor) -> list[Tensor]:
        """In a line where each segment follows its state: of the first states, the tokens and the last states."""
        reach = np.full_like(lengths_S, self._reach)
        ends = (lengths_S + reach).cumsum()
        places = runs(ends - lengths_S - reach, reach), runs(ends - lengths_S, lengths_S), runs(ends - reach, reach)
        return [on(like, one) for one in places]

    def scan(self, x_NI: Tensor, lengths_S: Integers, states: Tensor) -> Scan:
        first, tokens, last = self._places(lengths_S, x_NI)
        line = x_NI.new_empty(len(first) + len(tokens), x_NI.shape[1])
        line.index_copy_(0, first, states.flatten(0, 1)).index_copy_(0, tokens, x_NI)
        y_NC = self._convolve(self._shifts(line)).index_select(0, tokens - self._reach)
        return Scan(y_NC, line.index_select(0, last).view_as(states), [line] if self._affine[0].requires_grad else [])

    def scan_backward(
        self, saved: Sequence[Tensor], lengths_S: Integers, dy_NO: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        first, tokens, last = self._places(lengths_S, dy_NO)
        dy = dy_NO.new_zeros(len(first) + len(tokens) + self._reach, dy_NO.shape[1]).index_copy_(0, tokens, dy_NO)
        for line in saved:
            terms = [column_totals(one * dy[self._reach : len(line)]) for one in self._shifts(line)]
            self._workspace.gradient.add(self._affine[0], torch.stack(terms, 1))
            add_bias_gradient(self._workspace, self._affine[1], dy_NO)
        dx = _weighted(self._shifts(dy)[::-1], self._taps())
        dx.index_copy_(0, last, dx.index_select(0, last) + after.flatten(0, 1))
        return dx.index_select(0, tokens), dx.index_select(0, first).view_as(after)

    def memory(self, states: Tensor) -> list[Tensor]:
        return [states]

    def step(self, x_SI: Tensor, memory: Sequence[Tensor], slots_S: Tensor, lengths_S: Tensor) -> Tensor:
        inputs = torch.cat([memory[0].index_select(0, slots_S), x_SI[:, None]], 1)
        memory[0].index_copy_(0, slots_S, inputs[:, 1:])
        return self._convolve(inputs.unbind(1))


class ShortConvolution(nn.Module):
    def __init__(self, original: Any, workspace: Workspace) -> None:
        super().__init__()
        self.in_proj, self.out_proj = (linear([one], workspace) for one in (original.in_proj, original.out_proj))
        self.convolution = Convolution(original.conv, workspace)

    def forward(self, hidden_states: Tensor, *, attend: Attend, **unused: Any) -> Tensor:
        before, after, x = self.in_proj(hidden_states.squeeze(0)).chunk(3, 1)
        out: Tensor = self.out_proj(after * attend.recur(self.convolution, before * x))[None]
        return out
