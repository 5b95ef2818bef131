"""Routers and experts, which stand in for those of transformers.

Shapes: N tokens, E experts, K experts that a token takes, M model width. A row is a token and one of its experts.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rshd.stages.policy.arithmetic import routing
from rshd.stages.policy.arithmetic.routing import RoutingSpec
from rshd.stages.policy.model.linear import Adapter, Layer, Linear, LoraLinear
from rshd.stages.policy.model.operators import Activate, Embedding, Norm, Workspace, as_float32


class _Weights(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits_NE: Tensor, chosen_NK: Tensor, spec: RoutingSpec) -> Tensor:
        context.spec = spec
        context.save_for_backward(logits_NE, chosen_NK)
        return routing.expert_weights(logits_NE, chosen_NK, spec)

    @staticmethod
    def backward(context: Any, dy_NK: Tensor) -> tuple[Tensor, None, None]:
        logits_NE, chosen_NK = context.saved_tensors
        return routing.expert_weights_backward(logits_NE, chosen_NK, dy_NK.contiguous(), context.spec), None, None


class Router(Linear):
    """Its logits are not rounded to bfloat16, which would make many ties."""

    rounded = False

    def __init__(self, weight: Tensor, spec: RoutingSpec, workspace: Workspace) -> None:
        super().__init__([Layer(weight)], workspace)
        self.spec = spec

    def forward(self, x: Tensor, bias_E: Tensor | None = None) -> Any:
        """The logits, and the weights and numbers of each token's experts."""
        logits_NE = super().forward(x.flatten(0, -2))
        chosen_NK = routing.choose_experts(logits_NE.detach(), bias_E, self.spec)
        return logits_NE, _Weights.apply(logits_NE, chosen_NK, self.spec), chosen_NK  # type: ignore[no-untyped-call]


class ScaledRouter(nn.Module):
    """Gemma 4's, with a norm before it and a gain for each expert."""

    def __init__(self, original: Any, workspace: Workspace) -> None:
        super().__init__()
        self.norm = Norm((original.scale, None), original.eps, False, False, workspace)
        self.router = Router(original.proj.weight, RoutingSpec(original.config.top_k_experts, True), workspace)
        self.gains = Embedding(original.per_expert_scale, workspace)
        self._scale = as_float32(original.scalar_root_size)

    def forward(self, x_NM: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits_NE, weights_NK, chosen_NK = self.router(self.norm(x_NM) * self._scale)
        return logits_NE, weights_NK * self.gains(chosen_NK).squeeze(2), chosen_NK


class _Distribute(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x_NM: Tensor, order: Tensor, places_NK: Tensor) -> Tensor:
        context.save_for_backward(places_NK)
        return x_NM.index_select(0, order // places_NK.shape[1])

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        (places_NK,) = context.saved_tensors
        return routing.collect(dy, places_NK, None, places_NK.shape[1]), None, None


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weights_NK: Tensor, order: Tensor, places_NK: Tensor) -> Tensor:
        context.save_for_backward(rows, weights_NK, order, places_NK)
        return routing.collect(rows, places_NK, weights_NK, places_NK.shape[1])

    @staticmethod
    def backward(context: Any, dy_NM: Tensor) -> tuple[Tensor, Tensor, None, None]:
        rows, weights_NK, order, places_NK = context.saved_tensors
        tokens, weights = order // places_NK.shape[1], weights_NK.flatten()[order]
        drows, dweights = routing.collect_backward(rows, dy_NM.contiguous(), tokens, weights)
        return drows, dweights[places_NK], None, None


def _linears(module: Any, name: str, workspace: Workspace) -> list[Linear]:
    """One for each expert's part of the named parameter. peft wraps the module once for each such parameter."""
    while getattr(module, "parameter_name", name) != name:
        module = module.base_layer
    if not hasattr(module, "lora_A"):
        weight = getattr(module, name)
        return [Linear([Layer(weight, part=expert)], workspace) for expert in range(len(weight))]
    weight, rank, scale = module.get_param(), module.r["default"], module.scaling["default"]
    down, up, count = module.lora_A["default"].weight, module.lora_B["default"].weight, len(weight)
    adapters = (
        Adapter(down, up, slice(expert * rank, (expert + 1) * rank), (slice(None), slice(expert, None, count)))
        for expert in range(count)
    )
    return [LoraLinear([Layer(weight, part=expert)], [one], scale, workspace) for expert, one in enumerate(adapters)]


def _each(linears: nn.ModuleList, rows: Tensor, counts: Sequence[int]) -> Tensor:
    return torch.cat([one(own) for one, own in zip(linears, rows.split_with_sizes(counts), strict=True) if len(own)])


class Experts(nn.Module):
    """Rows are sorted by expert and then by token, so each expert is a linear layer over its own tokens."""

    def __init__(self, original: Any, activation: Activate, workspace: Workspace) -> None:
        super().__init__()
        self.gate_up = nn.ModuleList(_linears(original, "gate_up_proj", workspace))
        self.down = nn.ModuleList(_linears(original, "down_proj", workspace))
        self.activation = activation

    def forward(self, x_NM: Tensor, chosen_NK: Tensor, weights_NK: Tensor) -> Tensor:
        order = chosen_NK.flatten().argsort(stable=True)
        places_NK = order.argsort().view_as(chosen_NK)
        counts = chosen_NK.flatten().bincount(minlength=len(self.down)).tolist()
        rows = _Distribute.apply(x_NM, order, places_NK)  # type: ignore[no-untyped-call]
        gate, up = _each(self.gate_up, rows, counts).chunk(2, 1)
        rows = _each(self.down, self.activation(gate) * up, counts)
        out_NM: Tensor = _Collect.apply(rows, weights_NK, order, places_NK)  # type: ignore[no-untyped-call]
        return out_NM
