"""A step's gradient, summed as integers on a fixed grid, so that neither order nor process can matter."""

from collections.abc import Callable, Mapping
from types import EllipsisType

import torch
from torch import Tensor

from rshd.schemas.errors import Refused
from rshd.stages.policy.arithmetic.route import fused

UNIT = 2.0**-44
# While the largest values of all terms add up to less than this, no int64 overflows.
_LIMIT = 2.0**18
_LOAD_UNIT = 2.0**-16

# An index that gives a view of a parameter, such as one expert's matrix.
Part = EllipsisType | int | slice | tuple[slice, slice]


@fused
def _on_grid(term: Tensor) -> tuple[Tensor, Tensor]:
    top = term.abs().amax()
    load = torch.where(top < _LIMIT, top, _LIMIT) * (1 / _LOAD_UNIT)
    return (term * (1 / UNIT)).round().long(), load.ceil().long()


class GradientSum:
    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self._device = next(iter(parameters.values())).device
        self.before_growing: Callable[[Tensor], None] = lambda parameter: None
        """Called with a parameter that is about to get a sum of its own, and so more memory."""
        self.clear()

    def clear(self) -> None:
        self.sums: dict[Tensor, Tensor] = {}
        """Of each parameter that has had a term. Processes add up their own elementwise."""
        self.load = torch.zeros((), dtype=torch.int64, device=self._device)
        """The bound on them all."""

    def _of(self, parameter: Tensor) -> Tensor:
        if parameter not in self.sums:
            self.before_growing(parameter)
        if parameter not in self.sums:
            self.sums[parameter] = torch.zeros(parameter.shape, dtype=torch.int64, device=self._device)
        return self.sums[parameter]

    def add(self, parameter: Tensor, term: Tensor, part: Part = ...) -> None:
        integers, load = _on_grid(term.reshape(-1))
        sums = self._of(parameter)[part]
        sums.add_(integers.view(sums.shape))
        self.load.add_(load)

    def add_rows(self, parameter: Tensor, rows_N: Tensor, terms_NM: Tensor) -> None:
        integers, load = _on_grid(terms_NM.reshape(-1))
        self._of(parameter).index_add_(0, rows_N, integers.view(-1, *parameter.shape[1:]))
        self.load.add_(load * len(rows_N))

    def value(self, parameter: Tensor) -> Tensor:
        if parameter not in self.sums:
            return parameter.new_zeros(parameter.shape)
        return self.sums[parameter].double().to(parameter.dtype) * UNIT

    def refuse_overflow(self) -> None:
        if int(self.load) >= _LIMIT / _LOAD_UNIT:
            raise Refused(
                "the loss or its gradient is not finite, or too large to sum, and resuming would repeat that. "
                "Start a new run with a lower optimizer.learning_rate or a higher sampling.temperature."
            )
