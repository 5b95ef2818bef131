"""Swap a model's linear layers and norms for equivalents that run faster."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rshd.stages.policy.model.projection import Projection

# Layers that every served model calls in this order, on one input.
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


def _linear_groups(module: nn.Module) -> Iterator[tuple[nn.Module, tuple[str, ...]]]:
    names = []
    for name, child in list(module.named_children()):
        if isinstance(getattr(child, "base_layer", child), nn.Linear | Conv1D):
            names.append(name)
        else:
            yield from _linear_groups(child)
    fused = [group for group in _SIBLINGS if set(group) <= set(names)]
    for group in fused + [(name,) for name in names if not any(name in group for group in fused)]:
        yield module, group


class _Norm(nn.Module):
    """Llama's RMS norm as torch's single operator, which a GPU runs as one kernel instead of eight."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self._epsilon = norm.weight, norm.variance_epsilon

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.rms_norm(x.to(self.weight.dtype), self.weight.shape, self.weight, self._epsilon)


class _Part(nn.Module):
    """Stands in for one layer of a projection. The first to be called computes for all."""

    def __init__(self, projection: Projection, first: bool) -> None:
        super().__init__()
        self._projection, self._first = projection, first

    def forward(self, x: Tensor) -> Tensor:
        projection = self._projection
        widths = projection.weights.widths
        if len(widths) == 1:
            return projection(x)
        outputs = projection(x).split_with_sizes(widths, -1) if self._first else projection.waiting
        projection.waiting = outputs[1:]
        return outputs[0]


def swap_layers(body: nn.Module, project: Callable[[list[nn.Module]], Projection]) -> list[Projection]:
    """Change `body` in place. Its trained parameters stay the same tensors."""
    for name, part in list(body.named_modules()):
        if hasattr(part, "variance_epsilon"):
            body.set_submodule(name, _Norm(part))
    projections = []
    for parent, names in _linear_groups(body):
        projections.append(project([getattr(parent, name) for name in names]))
        for name in names:
            setattr(parent, name, _Part(projections[-1], first=name == names[0]))
    return projections
