"""A transformers model as a network: its own forward pass, with our operators and our attention."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from rshd.schemas.config import Config
from rshd.stages.policy.arithmetic.attention import AttentionSpec
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.noise import initial_uniform
from rshd.stages.policy.model import compiled
from rshd.stages.policy.model.architectures import activation_of
from rshd.stages.policy.model.head import Head
from rshd.stages.policy.model.layers import swap_layers
from rshd.stages.policy.model.linear import Layer, Linear
from rshd.stages.policy.model.network import Attend, Mode, Shape
from rshd.stages.policy.model.operators import Workspace
from rshd.stages.policy.model.pretrained import base_model, stored_dtype, trainable_model, trained_parameters


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    attend: Attend,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """transformers passes a batch of one, heads first."""
    q, k, v = (tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value))
    # Compiled code must not depend on the number of its layer.
    layer = 0 if torch.compiler.is_compiling() else module.layer_idx
    return attend(layer, q, k, v, AttentionSpec(scaling, sliding_window, softcap))[None], None


class Transformer:
    def __init__(self, config: Config, folder: Path, device: torch.device) -> None:
        self.device, self._folder, self._full = device, folder, config.model.tuning == "full"
        self.dtype = torch.float64 if config.precision == "float64" else torch.float32
        self.narrow = config.precision == "bfloat16"
        wrapped = trainable_model(config, folder, self.dtype, stored_dtype(folder)).to(device)
        self.parameters = trained_parameters(wrapped)
        self.gradient = GradientSum(self.parameters)
        model = wrapped if self._full else wrapped.get_base_model()
        AttentionInterface.register("rshd", _attention)
        model.set_attn_implementation("rshd")
        settings, self._body = model.config, model.base_model
        self._layers = [part for part in model.modules() if isinstance(part, GradientCheckpointingLayer)]
        workspace = Workspace(self.dtype, self.narrow, self.gradient)
        swap_layers(self._body, activation_of(settings.to_dict()), workspace)
        output = model.get_output_embeddings()
        self.head = Head(
            Layer(output.weight, output.bias),
            workspace,
            settings.final_logit_softcapping if settings.model_type in ("gemma2", "gemma3_text") else None,
            settings.logits_scaling if settings.model_type == "granite" else 1.0,
        )
        self._linears = [part for part in self._body.modules() if isinstance(part, Linear)]
        self.shape = self._shape(settings)
        self._merged: Tensor | None = None

    def _shape(self, settings: Any) -> Shape:
        """A training pass keeps about twice the inputs and outputs of its linear layers."""
        heads = getattr(settings, "num_key_value_heads", None) or settings.num_attention_heads
        width = getattr(settings, "head_dim", None) or settings.hidden_size // settings.num_attention_heads
        layers = len(self._layers)
        ratio = sum(one.inputs + sum(one.widths) for one in self._linears) // (layers * heads * width)
        return Shape(layers, heads, width, settings.vocab_size, ratio, getattr(settings, "n_positions", None))

    @contextmanager
    def _running(self, mode: Mode) -> Iterator[None]:
        changed = [] if mode is Mode.PLAIN else self._layers
        for number, layer in enumerate(changed):
            forward: Callable[..., Any] = partial(checkpoint, layer.forward, use_reentrant=False)
            layer.forward = forward if mode is Mode.RECOMPUTE else partial(compiled.run, layer, number)
        try:
            yield
        finally:
            for layer in changed:
                del layer.forward

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode = Mode.PLAIN) -> Tensor:
        with self._running(mode):
            out = self._body(input_ids=tokens_N[None], position_ids=positions_N[None], use_cache=False, attend=attend)
        hidden_NM: Tensor = out.last_hidden_state.squeeze(0)
        return hidden_NM

    @torch.no_grad()
    def refresh(self) -> None:
        """Adapters are compared by value, since a write through `.data` leaves no other trace."""
        changed, before = True, self._merged
        if not self._full:
            self._merged = torch.cat([one.flatten() for one in self.parameters.values()])
            changed = before is None or not torch.equal(before, self._merged)
        for one in (*self._linears, self.head):
            one.refresh(changed)

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """Full tuning starts from the folder's weights, and adapters from peft's default distribution."""
        if self._full:
            for name, stored in base_model(self._folder, self.dtype).named_parameters():
                self.parameters[name].copy_(stored)
            return
        for name, parameter in self.parameters.items():
            if ".lora_A." in name:
                bound = 1 / math.sqrt(parameter.shape[1])
                parameter.copy_(((initial_uniform(seed, name, parameter.shape) * 2 - 1) * bound).float())
            else:
                parameter.zero_()
