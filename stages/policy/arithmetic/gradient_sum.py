"""A step's gradient, summed as integers on a fixed grid, so that neither order nor process can matter."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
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
        self._parameters = parameters
        ends = list(accumulate(tensor.numel() for tensor in parameters.values()))
        self._spans = {
            id(one): slice(end - one.numel(), end) for one, end in zip(parameters.values(), ends, strict=True)
        }
        self._size = ends[-1]

    @cached_property
    def integers(self) -> Tensor:
        """Every parameter's sum, and last the bound on them all. Processes add up their own elementwise."""
        return torch.zeros(self._size + 1, dtype=torch.int64, device=next(iter(self._parameters.values())).device)

    def clear(self) -> None:
        vars(self).pop("integers", None)

    def _of(self, parameter: Tensor) -> Tensor:
        return self.integers[self._spans[id(parameter)]].view(parameter.shape)

    def add(self, parameter: Tensor, term: Tensor, part: Part = ...) -> None:
        integers, load = _on_grid(term.reshape(-1))
        sums = self._of(parameter)[part]
        sums.add_(integers.view(sums.shape))
        self.integers[-1].add_(load)

    def add_rows(self, parameter: Tensor, rows_N: Tensor, terms_NM: Tensor) -> None:
        integers, load = _on_grid(terms_NM.reshape(-1))
        self._of(parameter).index_add_(0, rows_N, integers.view(-1, *parameter.shape[1:]))
        self.integers[-1].add_(load * len(rows_N))

    def value(self, parameter: Tensor) -> Tensor:
        return self._of(parameter).double().to(parameter.dtype) * UNIT

    def refuse_overflow(self) -> None:
        if int(self.integers[-1]) >= _LIMIT / _LOAD_UNIT:
            raise Refused(
                "the loss or its gradient is not finite, or too large to sum, and resuming would repeat that. "
                "Start a new run with a lower optimizer.learning_rate or a higher sampling.temperature."
            )
