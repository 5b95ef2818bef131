"""Swap a transformers model's layers for our operators. What is left between them only adds and multiplies."""

from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rshd.stages.policy.arithmetic.routing import RoutingSpec
from rshd.stages.policy.model.architectures import Family, activation_of
from rshd.stages.policy.model.convolution import ShortConvolution
from rshd.stages.policy.model.delta_net import GatedDeltaNet
from rshd.stages.policy.model.experts import Experts, Router, ScaledRouter
from rshd.stages.policy.model.fan_out import order_gradients
from rshd.stages.policy.model.functions import Rebinder
from rshd.stages.policy.model.gated import Gated, is_gated
from rshd.stages.policy.model.linear import Linear, linear
from rshd.stages.policy.model.operators import Activate, Embedding, Norm, Workspace, as_float32
from rshd.stages.policy.model.pretrained import is_experts
from rshd.stages.policy.model.rotary import Rotary

# Layers that every served model calls in this order, on one input.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"), ("w1", "w3"))
_ROOTS = ("scaling", "per_layer_input_scale", "per_layer_model_projection_scale")


class _Part(nn.Module):
    """Stands in for one of several layers that run as one. The first to be called computes for all."""

    def __init__(self, whole: Linear, waiting: list[Tensor], first: bool) -> None:
        super().__init__()
        self.whole, self._waiting, self._first = whole, waiting, first

    def forward(self, x: Tensor) -> Tensor:
        if self._first:
            self._waiting[:] = self.whole(x).split_with_sizes(self.whole.widths, -1)
        return self._waiting.pop(0)


class Swapper:
    def __init__(self, family: Family, config: Any, workspace: Workspace) -> None:
        self._family, self._workspace = family, workspace
        self._activation = Activate(activation_of(family, config), workspace)
        self._rebind = Rebinder(config.hidden_size, workspace)

    def _common(self, module: Any, base: nn.Module) -> nn.Module | None:
        kind, workspace = type(base), self._workspace
        if isinstance(base, nn.Linear | Conv1D):
            return linear([module], workspace)
        if isinstance(base, nn.Embedding):
            scale = as_float32(getattr(base, "scalar_embed_scale", 1.0))
            return Embedding(base.weight, workspace, scale, base.padding_idx)
        if isinstance(base, nn.LayerNorm):
            return Norm((base.weight, base.bias), base.eps, True, False, workspace)
        if kind.__name__.endswith("RMSNorm"):
            epsilon = module.eps if hasattr(module, "eps") else module.variance_epsilon
            return Norm((getattr(base, "weight", None), None), epsilon, False, self._family.offset, workspace)
        if kind.__name__.endswith("RotaryEmbedding"):
            return Rotary(base, workspace.dtype)
        if kind.__module__.endswith(("transformers.activations", "torch.nn.modules.activation")):
            return self._activation
        return None

    def _special(self, module: Any, base: nn.Module) -> nn.Module | None:
        name, workspace = type(base).__name__, self._workspace
        if is_gated(base):
            gate_up, down = linear([base.gate_proj, base.up_proj], workspace), linear([base.down_proj], workspace)
            return Gated(gate_up, self._activation.kind, down)
        if is_experts(base):
            return Experts(module, self._activation, workspace)
        if name.endswith("TopKRouter"):
            normalized, scale = getattr(base, "norm_topk_prob", True), getattr(base, "routed_scaling_factor", 1.0)
            spec = RoutingSpec(module.top_k, bool(normalized), self._family.logistic, float(scale))
            return Router(module.weight, spec, workspace)
        if name == "Gemma4TextRouter":
            return ScaledRouter(base, workspace)
        if name.endswith("ShortConv"):
            return ShortConvolution(base, workspace)
        if name.endswith("GatedDeltaNet"):
            return GatedDeltaNet(base, self._activation, workspace)
        return None

    def swap(self, parent: Any) -> None:
        """Change a model in place. Its trained parameters stay the same tensors."""
        children = dict(parent.named_children())
        for names in _SIBLINGS:
            if all(name in children for name in names):
                whole, waiting = linear([children.pop(name) for name in names], self._workspace), list[Tensor]()
                for name in names:
                    setattr(parent, name, _Part(whole, waiting, first=name == names[0]))
        for name, child in children.items():
            base = child.get_base_layer() if hasattr(child, "base_layer") else child
            if (operator := self._common(child, base) or self._special(child, base)) is None:
                self.swap(child)
            else:
                setattr(parent, name, operator)
        for name in _ROOTS:
            if isinstance(getattr(parent, name, None), float):
                setattr(parent, name, as_float32(getattr(parent, name)))
        self._rebind(parent)
        order_gradients(parent)
