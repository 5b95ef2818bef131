"""The diagnostic's policy: an embedding, a running mean over the prefix and a linear head."""

import torch
from torch import Tensor
from torch.nn import functional

from rshd.stages.policy.model.network import Attend, AttentionSpec, Mode, Shape, initial_uniform

VOCABULARY = 32
WIDTH = 8


class DiagnosticNetwork:
    shape = Shape(layers=1, key_heads=1, head_width=WIDTH, vocabulary=VOCABULARY, cache_ratio=4)
    trains_head = True

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        trained = torch.promote_types(dtype, torch.float32)
        sizes = {
            "embedding.weight": (VOCABULARY, WIDTH),
            "head.weight": (VOCABULARY, WIDTH),
            "head.bias": (VOCABULARY,),
        }
        self.parameters = {
            name: torch.zeros(size, dtype=trained, device=device, requires_grad=True) for name, size in sizes.items()
        }

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode) -> Tensor:
        values = functional.embedding(tokens_N, self.parameters["embedding.weight"]).to(self.dtype)[:, None]
        # Attention that scores every token alike is the running mean.
        blank = torch.zeros_like(values)
        return attend(0, blank, blank, values, AttentionSpec(scale=1.0))[:, 0]

    def logits(self, hidden_NM: Tensor) -> Tensor:
        weight, bias = self.parameters["head.weight"], self.parameters["head.bias"]
        return functional.linear(hidden_NM, weight.to(self.dtype), bias.to(self.dtype))

    def refresh(self) -> None:
        """Nothing is derived."""

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """The distributions of torch's default initialisation."""
        for name, parameter in self.parameters.items():
            draws = initial_uniform(seed, name, parameter)
            values = torch.special.ndtri(draws) if name == "embedding.weight" else (2 * draws - 1) * WIDTH**-0.5
            # Rounding to float32 removes the last bits, in which maths libraries differ.
            parameter.copy_(values.float())
