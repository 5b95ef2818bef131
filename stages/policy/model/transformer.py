"""A transformers model as a network: its own forward pass, with our attention and our linear layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from rshd.schemas.config import Config
from rshd.stages.policy.model import compiled
from rshd.stages.policy.model.layers import swap_layers
from rshd.stages.policy.model.network import Attend, AttentionSpec, Mode, Shape, initial_uniform
from rshd.stages.policy.model.pretrained import base_model, trainable_model, trained_parameters
from rshd.stages.policy.model.projection import FullLinear, LoraLinear, Projection


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    attend: Attend | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """transformers passes a batch of one, heads first. Values come in the forward pass's precision."""
    q, k, v = (tensor.squeeze(0).transpose(0, 1).to(value.dtype) for tensor in (query, key, value))
    if attend is None:
        return compiled.attend(q, k, v, scaling, sliding_window, softcap)[None], None
    return attend(module.layer_idx, q, k, v, AttentionSpec(scaling, sliding_window, softcap))[None], None


class Transformer:
    def __init__(self, config: Config, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype, self._folder = device, dtype, folder
        self.trains_head = config.model.tuning == "full"
        wrapped = trainable_model(config, folder, dtype).to(device)
        self.parameters = trained_parameters(wrapped)
        model = wrapped if self.trains_head else wrapped.get_base_model()
        AttentionInterface.register("rshd", _attention)
        model.set_attn_implementation("rshd")
        self._settings, self._body = model.config, model.base_model
        self._layers = [part for part in model.modules() if isinstance(part, GradientCheckpointingLayer)]
        self._head = self._project([model.get_output_embeddings()])
        self._head.refresh()
        inner = swap_layers(self._body, self._project)
        self._projections = [*inner, self._head] if self.trains_head else inner
        self.shape = self._shape(sum(one.weights.inputs + sum(one.weights.widths) for one in inner))
        self._merged: Tensor | None = None

    def _project(self, layers: list[nn.Module]) -> Projection:
        return Projection(FullLinear(layers, self.dtype) if self.trains_head else LoraLinear(layers), self.dtype)

    def _shape(self, widths: int) -> Shape:
        """A training pass keeps about twice the inputs and outputs of its linear layers."""
        settings = self._settings
        heads = getattr(settings, "num_key_value_heads", None) or settings.num_attention_heads
        width = getattr(settings, "head_dim", None) or settings.hidden_size // settings.num_attention_heads
        layers = len(self._layers)
        ratio = widths // (layers * heads * width)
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

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode) -> Tensor:
        with self._running(mode):
            out = self._body(input_ids=tokens_N[None], position_ids=positions_N[None], use_cache=False, attend=attend)
        hidden_NM: Tensor = out.last_hidden_state.squeeze(0)
        return hidden_NM

    def logits(self, hidden_NM: Tensor) -> Tensor:
        logits_NV = self._head(hidden_NM)
        if self._settings.model_type in ("gemma2", "gemma3_text") and (cap := self._settings.final_logit_softcapping):
            logits_NV = (logits_NV / cap).tanh() * cap
        if self._settings.model_type == "granite":
            logits_NV = logits_NV / self._settings.logits_scaling
        return logits_NV

    @torch.no_grad()
    def refresh(self) -> None:
        """Adapters are compared by value, since a write through `.data` leaves no other trace."""
        if not self.trains_head:
            current = torch.cat([parameter.flatten() for parameter in self.parameters.values()])
            if self._merged is not None and torch.equal(current, self._merged):
                return
            self._merged = None
        for projection in self._projections:
            projection.refresh()
        self._merged = None if self.trains_head else current

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """Full tuning starts from the folder's weights, and adapters from peft's default distribution."""
        if self.trains_head:
            model = base_model(self._folder, torch.promote_types(self.dtype, torch.float32))
            for name, stored in model.named_parameters():
                self.parameters[name].copy_(stored)
            return
        for name, parameter in self.parameters.items():
            if ".lora_A." in name:
                parameter.copy_(((2 * initial_uniform(seed, name, parameter) - 1) * parameter.shape[1] ** -0.5).float())
            else:
                parameter.zero_()
