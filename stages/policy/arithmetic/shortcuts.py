"""Call compiled code again without torch.compile's checks, which take longer than most of a decoding step's kernels.

A call is repeated only with the constants, and with the shapes, strides and types, that those checks have accepted.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

from torch import Tensor

Graph = Callable[..., Sequence[Tensor]]
_Call = tuple[Graph, Sequence[Any], Sequence[Tensor]]

_MOST_LAYOUTS = 4096
_thread = threading.local()


def note(graph: Graph, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    """A compiled graph tells of a call that may be repeated."""
    if (calls := getattr(_thread, "calls", None)) is not None:
        calls.append((graph, inputs, outputs))


def _flatten(values: Iterable[Any], tensors: list[Tensor], constants: list[Hashable]) -> None:
    for one in values:
        if isinstance(one, Tensor):
            tensors.append(one)
            constants.append(Tensor)
        elif isinstance(one, tuple | list):
            constants.append(len(one))
            _flatten(one, tensors, constants)
        elif hasattr(one, "items"):
            constants.append(tuple(one))
            _flatten(one.values(), tensors, constants)
        else:
            constants.append(one)


def _rebuilder(result: Any, unused: dict[int, int]) -> Callable[[Sequence[Tensor]], Any]:
    """From a graph's outputs to a result like this one. Raises KeyError if it holds anything else."""
    if not isinstance(result, tuple):
        return itemgetter(unused.pop(id(result)))
    make, parts = getattr(result, "_make", tuple), [_rebuilder(one, unused) for one in result]
    return lambda outputs: make([part(outputs) for part in parts])


class _Binding(NamedTuple):
    places: list[int]
    """Of the graph's inputs, among the call's tensors, then those held, then the sizes."""
    held: list[Tensor]
    rebuild: Callable[[Sequence[Tensor]], Any]


def _bind(call: _Call, tensors: Sequence[Tensor], result: Any) -> _Binding | None:
    """None unless the result is all that the graph gives, and each tensor has one place."""
    _, inputs, outputs = call
    given = {id(one): place for place, one in enumerate(tensors)}
    unused = {id(one): place for place, one in enumerate(outputs)}
    if len(given) < len(tensors) or len(unused) < len(outputs):
        return None
    try:
        rebuild = _rebuilder(result, unused)
    except KeyError:
        return None
    held = [one for one in inputs if isinstance(one, Tensor) and id(one) not in given]
    given |= {id(one): place for place, one in enumerate(held, len(tensors))}
    sizes = count(len(given))
    places = [given[id(one)] if isinstance(one, Tensor) else next(sizes) for one in inputs]
    return None if unused else _Binding(places, held, rebuild)


class Shortcuts:
    """Tensors that a function reads from a module are held, so drop this when the module gets other ones."""

    def __init__(self) -> None:
        self._bindings: dict[Hashable, dict[Graph, _Binding]] = {}
        self._sizes: dict[Hashable, dict[Graph, list[int]]] = {}

    def call(self, checked: Callable[..., Any], *arguments: Any) -> Any:
        """`checked` runs one pure function through torch.compile."""
        tensors: list[Tensor] = []
        constants: list[Hashable] = [checked]
        _flatten(arguments, tensors, constants)
        key, layout = tuple(constants), tuple([(one.shape, one.stride(), one.dtype, one.is_cpu) for one in tensors])
        accepted = self._sizes.get(layout, {})
        for graph, (places, held, rebuild) in self._bindings.get(key, {}).items():
            if graph in accepted:
                inputs = [*tensors, *held, *accepted[graph]]
                return rebuild(graph(*[inputs[place] for place in places]))
        _thread.calls = calls = list[_Call]()
        try:
            result = checked(*arguments)
        finally:
            _thread.calls = None
        if len(calls) == 1 and (binding := _bind(calls[0], tensors, result)):
            if len(self._sizes) >= _MOST_LAYOUTS:
                self._sizes.clear()
            graph, given, _ = calls[0]
            self._bindings.setdefault(key, {})[graph] = binding
            self._sizes.setdefault(layout, {})[graph] = [one for one in given if not isinstance(one, Tensor)]
        return result
