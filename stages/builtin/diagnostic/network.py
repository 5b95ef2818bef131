"""The diagnostic's policy: an embedding, a running mean over the prefix and a linear head."""

import math

import torch
from torch import Tensor

from rshd.schemas.config import Precision
from rshd.stages.policy.arithmetic.attention import AttentionSpec
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.noise import initial_normal, initial_uniform
from rshd.stages.policy.model.head import Head
from rshd.stages.policy.model.linear import Layer
from rshd.stages.policy.model.network import Attend, Mode, Shape
from rshd.stages.policy.model.operators import Embedding, Workspace

VOCABULARY = 32
WIDTH = 8


class DiagnosticNetwork:
    shape = Shape(layers=1, key_heads=1, head_width=WIDTH, vocabulary=VOCABULARY, cache_ratio=4)

    def __init__(self, precision: Precision, device: torch.device) -> None:
        self.device, self.narrow = device, precision == "bfloat16"
        self.dtype = torch.float64 if precision == "float64" else torch.float32
        sizes = {
            "embedding.weight": (VOCABULARY, WIDTH),
            "head.weight": (VOCABULARY, WIDTH),
            "head.bias": (VOCABULARY,),
        }
        self.parameters = {
            name: torch.zeros(size, dtype=self.dtype, device=device, requires_grad=True) for name, size in sizes.items()
        }
        self.gradient = GradientSum(self.parameters)
        workspace = Workspace(self.dtype, self.narrow, self.gradient)
        table, weight, bias = self.parameters.values()
        self._embedding = Embedding(table, workspace)
        self.head = Head(Layer(weight, bias), workspace)

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode = Mode.PLAIN) -> Tensor:
        values = self._embedding(tokens_N).unsqueeze(1)
        # Attention that scores every token alike is the running mean.
        blank = torch.zeros_like(values)
        return attend(0, blank, blank, values, AttentionSpec(scale=1.0)).squeeze(1)

    def refresh(self) -> None:
        self.head.refresh(changed=True)

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """The distributions of torch's default initialisation."""
        for name, parameter in self.parameters.items():
            if name == "embedding.weight":
                parameter.copy_(initial_normal(seed, name, parameter.shape))
            else:
                parameter.copy_((initial_uniform(seed, name, parameter.shape) * 2 - 1) * (1 / math.sqrt(WIDTH)))
