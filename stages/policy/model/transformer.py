"""A transformers model as a network: its own forward pass, with our operators and our attention."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface
from transformers.modeling_layers import GradientCheckpointingLayer

from rshd.schemas.config import Config
from rshd.stages.policy.arithmetic import route
from rshd.stages.policy.arithmetic.attention import KERNEL_WIDTH, AttentionSpec
from rshd.stages.policy.arithmetic.gradient_sum import GradientSum
from rshd.stages.policy.arithmetic.noise import initial_uniform
from rshd.stages.policy.arithmetic.shortcuts import Shortcuts
from rshd.stages.policy.model import compiled
from rshd.stages.policy.model.architectures import FAMILIES
from rshd.stages.policy.model.attention import PackedAttention
from rshd.stages.policy.model.experts import Experts, Router
from rshd.stages.policy.model.head import Head
from rshd.stages.policy.model.inexact import OnlyExact
from rshd.stages.policy.model.layers import Swapper
from rshd.stages.policy.model.linear import Layer, Linear
from rshd.stages.policy.model.network import Attend, Mode, Shape
from rshd.stages.policy.model.operators import Workspace
from rshd.stages.policy.model.packing import Segments
from rshd.stages.policy.model.pretrained import (
    base_model,
    compact,
    stored_dtype,
    text_body,
    trainable_model,
    trained_parameters,
)
from rshd.stages.policy.model.recurrence import Recurrence
from rshd.stages.policy.model.rotary import Rotary


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    attend: Attend,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """transformers passes a batch of one, heads first."""
    q, k, v = (tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value))
    # Compiled code must not depend on the number of its layer.
    layer = 0 if torch.compiler.is_compiling() else module.layer_idx
    # Qwen2-MoE leaves its window to the mask.
    window = options.get("sliding_window", getattr(module, "sliding_window", None))
    return attend(layer, q, k, v, AttentionSpec(scaling, window, softcap))[None], None


def _holds(module: nn.Module, *kinds: type) -> bool:
    return any(isinstance(one, kinds) for one in module.modules())


def _placeholders(model: Any) -> list[int]:
    """Gemma 4 reads the tokens that stand for images and sound as padding."""
    names = ("image", "video", "audio") if model.config.model_type in ("gemma4", "gemma4_unified") else ()
    return [token for name in names if (token := getattr(model.config, f"{name}_token_id")) is not None]


class Transformer:
    def __init__(self, config: Config, folder: Path, device: torch.device) -> None:
        self.device, self._folder, self._full = device, folder, config.model.tuning == "full"
        self.dtype = torch.float64 if config.precision == "float64" else torch.float32
        self.narrow = config.precision == "bfloat16"
        self._longest_response = max(config.sampling.max_tokens, config.sampling.note_tokens)
        wrapped = trainable_model(config, folder, self.dtype, stored_dtype(folder))
        model = wrapped if self._full else wrapped.get_base_model()
        self._body, output = (compact(part).to(device) for part in (text_body(model), model.get_output_embeddings()))
        self.parameters = trained_parameters(wrapped)
        self.gradient = GradientSum(self.parameters)
        AttentionInterface.register("rshd", _attention)
        self._body.set_attn_implementation("rshd")
        settings, self._placeholders = self._body.config, _placeholders(model)
        family, workspace = FAMILIES[settings.model_type], Workspace(self.dtype, self.narrow, self.gradient)
        Swapper(family, settings, workspace).swap(self._body)
        # Gemma 3's multimodal class leaves the cap out.
        softcap = None if model.config.model_type == "gemma3" else getattr(settings, family.softcap, None)
        self.head = Head(Layer(output.weight, output.bias), workspace, softcap, getattr(settings, family.divisor, 1.0))
        self._layers = self._all(GradientCheckpointingLayer)
        self._traceable = [not _holds(layer, Experts, Recurrence) for layer in self._layers]
        self._linears, self._rotaries = self._all(Linear), self._all(Rotary)
        self.shape = self._shape(settings, len(output.weight))
        self._merged: Tensor | None = None
        self._watched, self._shortcuts = False, Shortcuts()

    def _all(self, kind: type) -> list[Any]:
        return [part for part in self._body.modules() if isinstance(part, kind)]

    def _shape(self, settings: Any, vocabulary: int) -> Shape:
        """A training pass keeps about twice the inputs and outputs of the linear layers that a token takes."""
        attentions = [one for one in self._body.modules() if hasattr(one, "is_causal")]
        sizes = (
            (getattr(one, "head_dim", None) or one.head_size, getattr(one, "num_key_value_groups", 1))
            for one in attentions
        )
        # A model without attention still counts its cache in tokens.
        width, groups = max(sizes, default=(1, 1))
        layers, heads = max(1, len(attentions)), settings.num_attention_heads // groups
        kept = sum(one.inputs + sum(one.widths) for one in self._linears)
        for router, experts in zip(self._all(Router), self._all(Experts), strict=True):
            idle = [*experts.gate_up[router.spec.top_k :], *experts.down[router.spec.top_k :]]
            kept -= sum(one.inputs + sum(one.widths) for one in idle)
        like = torch.empty(0, dtype=self.dtype)
        with route.eagerly():
            state = sum(part.nbytes for one in self._all(Recurrence) for part in one.memory(one.zeros(1, like)))
        static = all(self._traceable) and width <= KERNEL_WIDTH
        positions = getattr(settings, "n_positions", None)
        shares = not self._all(Recurrence) and not any(one.reads_reach for one in self._rotaries)
        ratio = kept // (layers * heads * width)
        return Shape(layers, heads, width, vocabulary, ratio, positions, state, static, shares)

    @contextmanager
    def _running(self, mode: Mode) -> Iterator[None]:
        layers = enumerate(self._layers) if mode is not Mode.PLAIN else ()
        changed = [(number, layer) for number, layer in layers if mode is Mode.RECOMPUTE or self._traceable[number]]
        for number, layer in changed:
            forward: Callable[..., Any] = partial(checkpoint, layer.forward, use_reentrant=False)
            layer.forward = forward if mode is Mode.RECOMPUTE else partial(compiled.run, self._shortcuts, layer, number)
        try:
            yield
        finally:
            for _, layer in changed:
                del layer.forward

    def hidden(self, tokens_N: Tensor, positions_N: Tensor, attend: Attend, mode: Mode = Mode.PLAIN) -> Tensor:
        for token in self._placeholders:
            tokens_N = tokens_N.masked_fill(tokens_N == token, self._body.padding_idx)
        for rotary in self._rotaries:
            rotary.reach_N = attend.prefixes_N + (1 + self._longest_response)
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
        if changed:
            self._shortcuts = Shortcuts()
        for one in (*self._linears, self.head):
            one.refresh(changed)
        if not self._watched:
            self._watch()

    def _watch(self) -> None:
        """One pass over two tokens shows every operator that the model's own code uses."""
        segments, tokens_N = Segments(*np.array([[0], [2], [0], [0]])), torch.arange(2, device=self.device)
        with route.eagerly(), OnlyExact():  # type: ignore[no-untyped-call]
            self.hidden(tokens_N, tokens_N, PackedAttention(segments, self.narrow, self.device))
        self._watched = True

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """Full tuning starts from the folder's weights, and adapters from peft's default distribution."""
        if self._full:
            for name, stored in base_model(self._folder, self.dtype).named_parameters():
                if name in self.parameters:
                    self.parameters[name].copy_(stored)
            return
        for name, parameter in self.parameters.items():
            if ".lora_A." in name:
                bound = 1 / math.sqrt(parameter.shape[1])
                parameter.copy_(((initial_uniform(seed, name, parameter.shape) * 2 - 1) * bound).float())
            else:
                parameter.zero_()
