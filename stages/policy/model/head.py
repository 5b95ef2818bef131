"""From hidden states to log-probabilities, in chunks, without keeping any logits for the backward pass.

Shapes: N positions, M model width, V vocabulary.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rshd.stages.policy.arithmetic.products import added, quantize
from rshd.stages.policy.arithmetic.softmax import LogitSpec, Softmax, logprob_gradient, logprobs, softmax
from rshd.stages.policy.model.linear import Layer, Linear
from rshd.stages.policy.model.operators import Workspace, column_totals

# Positions that share a product in the gradient of a trained head, so this is part of the arithmetic.
CHUNK = 128

Look = Callable[[Softmax], None]


class Head(Linear):
    rounded = False

    def __init__(self, layer: Layer, workspace: Workspace, softcap: float | None = None, divisor: float = 1.0) -> None:
        super().__init__([layer], workspace)
        self._softcap, self._divisor = softcap, divisor

    def matrix(self) -> Tensor:
        """Less its mean row, to which a softmax is blind. In GPT-2 that row would drown the rest, once rounded."""
        matrix_VM = super().matrix()
        return matrix_VM if self._softcap else matrix_VM.sub_(column_totals(matrix_VM) * (1 / len(matrix_VM)))

    def softmax(self, hidden_NM: Tensor, temperature: float) -> Softmax:
        spec = LogitSpec(self._softcap, self._divisor * temperature, self.workspace.narrow)
        return softmax(self.compute(hidden_NM), spec)

    def score(self, hidden_NM: Tensor, tokens_N: Tensor, temperature: float, look: Look | None = None) -> Tensor:
        """The tokens' log-probabilities, with gradients. `look` is shown each chunk's distributions in turn."""
        found: Tensor = _Score.apply(self, temperature, hidden_NM, tokens_N, look)  # type: ignore[no-untyped-call]
        return found


class _Score(torch.autograd.Function):
    """A log-probability depends on one hidden state, so its gradient is taken at once and only scaled later."""

    @staticmethod
    def forward(
        context: Any, head: Head, temperature: float, hidden_NM: Tensor, tokens_N: Tensor, look: Look | None
    ) -> Tensor:
        scores, gradients = [], []
        for hidden, tokens in zip(hidden_NM.split(CHUNK), tokens_N.split(CHUNK), strict=True):
            found = head.softmax(hidden, temperature)
            scores.append(logprobs(found, tokens))
            if look:
                look(found)
            if hidden_NM.requires_grad:
                gradient = quantize(logprob_gradient(found, tokens), found.spec.narrow)
                gradients.append(added(head.input_gradient(gradient)))
        context.head, context.temperature = head, temperature
        context.save_for_backward(hidden_NM, tokens_N, *gradients)
        return torch.cat(scores).to(hidden_NM.dtype)

    @staticmethod
    def backward(context: Any, weights_N: Tensor) -> tuple[Tensor | None, ...]:
        hidden_NM, tokens_N, *gradients = context.saved_tensors
        head, chunks = context.head, (whole.split(CHUNK) for whole in (hidden_NM, tokens_N, weights_N))
        for hidden, tokens, weights in zip(*chunks, strict=True) if head.trained else ():
            dy = logprob_gradient(head.softmax(hidden, context.temperature), tokens) * weights[:, None]
            head.add_gradients(head.kept(hidden, []), dy, [])
        return None, None, torch.cat(gradients) * weights_N[:, None], None, None
