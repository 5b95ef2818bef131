"""Autograd adds three or more gradients of one value in an order of its own. Here they meet two at a time.

Each reader gets a view of the view that the reader before it got, so gradients are added from the last reader back.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn


def _in_turn(readers: Sequence[nn.Module]) -> None:
    """For modules that are called in this order, with one value as their first argument."""
    views: list[Tensor] = []

    def take(number: int, _: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        view = (views.pop() if number else inputs[0]).view_as(inputs[0])
        views[:] = [view] * (number < len(readers) - 1)
        return view, *inputs[1:]

    for number, reader in enumerate(readers):
        reader.register_forward_pre_hook(partial(take, number))


def _take_shared_keys(attention: Any, _: Any, options: dict[str, Any]) -> None:
    shared = options["shared_kv_states"]
    shared[attention.layer_type] = tuple(one.view_as(one) for one in shared[attention.layer_type])


def order_gradients(module: Any) -> None:
    if getattr(module, "use_parallel_residual", False):
        _in_turn([module.input_layernorm, module.post_attention_layernorm])
    if hasattr(module, "shared_expert_gate"):
        _in_turn([module.shared_expert, module.gate, module.experts, module.shared_expert_gate])
    if getattr(module, "enable_moe_block", False):
        _in_turn([module.pre_feedforward_layernorm, module.router, module.pre_feedforward_layernorm_2])
    if hasattr(module, "per_layer_model_projection"):
        _in_turn([module.per_layer_model_projection, module.layers[0]])
    if getattr(module, "is_kv_shared_layer", False):
        module.register_forward_pre_hook(_take_shared_keys, with_kwargs=True)
