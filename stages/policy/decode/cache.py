"""Keys and values for decoding: a prefix is stored once, however many sequences continue it.

Shapes as in `network`, and R sequences, P prefixes, G sequences of one prefix, L cached tokens.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.model.attention import PackedAttention, bias, spelled_out
from rshd.stages.policy.model.network import AttentionSpec, Mode, Network
from rshd.stages.policy.model.packing import Integers, Pack


class CacheCapacity(NamedTuple):
    prefixes: int
    prefix_length: int
    sequences: int
    sequence_length: int

    @property
    def tokens(self) -> int:
        return self.prefixes * self.prefix_length + self.sequences * self.sequence_length


class Store:
    """`data` is indexed by layer, key or value, slot, head, token and channel. Live slots come first."""

    def __init__(self, network: Network, slots: int, length: int) -> None:
        shape = network.shape
        size = (shape.layers, 2, slots, shape.key_heads, length, shape.head_width)
        self.data = torch.empty(size, dtype=network.dtype, device=network.device)
        self._cleared = 0

    def reach(self, length: int) -> None:
        """Masked entries must be finite. Clearing them only when reached leaves unused memory untouched."""
        if length > self._cleared:
            self.data[..., self._cleared : length + 7, :].zero_()
            self._cleared = length + 7

    def close_gaps(self, live: Integers, lengths: Integers) -> Integers:
        """Move the last live slots into the places of dead ones, and give each place's former slot."""
        order = np.arange(len(live))
        movers = live[live >= len(live)]
        holes = np.setdiff1d(order, live, assume_unique=True)
        order[holes] = movers
        for hole, mover, length in zip(holes.tolist(), movers.tolist(), lengths[movers].tolist(), strict=True):
            self.data[:, :, hole, :, :length] = self.data[:, :, mover, :, :length]
        return order


class KVCache:
    def __init__(self, network: Network, capacity: CacheCapacity) -> None:
        self._network = network
        self.prefixes = Store(network, capacity.prefixes, capacity.prefix_length)
        self.sequences = Store(network, capacity.sequences, capacity.sequence_length)
        self.prefixes.reach(capacity.prefix_length)

    def prefill(self, pack: Pack, first_slot: int) -> None:
        """Store the pack's segments as consecutive prefixes."""
        device = self._network.device
        attention = PackedAttention(pack.segments, device)
        lengths = pack.segments.length
        positions = torch.from_numpy(pack.positions).to(device)
        slots = torch.from_numpy(np.repeat(first_slot + np.arange(len(lengths)), lengths)).to(device)
        heads, capacity, width = self.prefixes.data.shape[3:]
        places = (
            (slots[:, None] * heads + torch.arange(heads, device=device)) * capacity + positions[:, None]
        ).flatten()

        def attend(layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
            for stored, new in zip(self.prefixes.data[layer], (k_NKD, v_NKD), strict=True):
                stored.view(-1, width)[places] = new.flatten(0, 1)
            return attention(layer, q_NHD, k_NKD, v_NKD, spec)

        self._network.hidden(torch.from_numpy(pack.tokens).to(device), positions, attend, Mode.PLAIN)


def _part(q_SKQD: Tensor, stored: Tensor, mask: Tensor, spec: AttentionSpec) -> tuple[Tensor, Tensor]:
    keys, values = stored[:, : len(q_SKQD), :, : mask.shape[-1]]
    if spec.softcap or q_SKQD.is_cuda:
        return spelled_out(q_SKQD, keys, values, mask, spec)
    if q_SKQD.shape[2] == 1 and q_SKQD.dtype == torch.bfloat16:
        # torch's bfloat16 kernel for one query takes twice as long as the one for two.
        out, mass = _part(q_SKQD.repeat(1, 1, 2, 1), stored, mask, spec)
        return out[:, :, :1], mass[:, :, :1]
    return torch._scaled_dot_product_flash_attention_for_cpu(q_SKQD, keys, values, attn_mask=mask, scale=spec.scale)


class StepAttention:
    """One new token a sequence. A prefix's sequences read it together, and the two parts join by their logsumexp."""

    def __init__(self, cache: KVCache, prefix_R: Integers, prefix_length_R: Integers, length_R: Integers) -> None:
        self._cache = cache
        cache.sequences.reach(int(length_R.max()) + 1)
        order = np.argsort(prefix_R, kind="stable")
        counts = np.bincount(prefix_R)
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        members = np.repeat(order[counts.cumsum() - 1, None], counts.max(), 1)
        members[prefix_R, place] = np.arange(len(order))
        arrays = members, prefix_R * counts.max() + place, prefix_length_R, length_R, np.arange(len(order))
        tensors = [torch.from_numpy(array).to(cache.sequences.data.device) for array in arrays]
        self._members_PG, self._back_R, self._prefix_length_R, self._length_R, self._sequences_R = tensors
        self._masks: dict[int | None, tuple[Tensor, Tensor]] = {}

    def _mask(self, window: int | None, groups: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        if window not in self._masks:
            length, prefix = self._length_R[:, None], self._prefix_length_R[:, None]
            own = torch.arange(int(length.max()) + 1, device=length.device)
            shared = torch.arange(max(1, int(prefix.max())), device=length.device)
            own_RL, shared_RL = own <= length, shared < prefix
            if window:
                own_RL &= own > length - window
                shared_RL &= shared > prefix + length - window
            shared_PQL = shared_RL[self._members_PG.repeat_interleave(groups, 1) if window else self._members_PG[:, :1]]
            self._masks[window] = bias(own_RL[:, None, None], dtype), bias(shared_PQL[:, None], dtype)
        return self._masks[window]

    def __call__(self, layer: int, q_NHD: Tensor, k_NKD: Tensor, v_NKD: Tensor, spec: AttentionSpec) -> Tensor:
        sequences, heads, width = k_NKD.shape
        stored = self._cache.sequences.data[layer]
        stored[:, self._sequences_R, :, self._length_R] = torch.stack([k_NKD, v_NKD], 1)
        q = q_NHD.reshape(sequences, heads, -1, width)
        groups = q.shape[2]
        own_mask, shared_mask = self._mask(spec.window, groups, q.dtype)
        own, own_mass = _part(q, stored, own_mask, spec)
        together = q[self._members_PG].transpose(1, 2).flatten(2, 3)
        shared, shared_mass = (
            part.unflatten(2, (-1, groups)).transpose(1, 2).flatten(0, 1).index_select(0, self._back_R)
            for part in _part(together, self._cache.prefixes.data[layer], shared_mask, spec)
        )
        share = (shared_mass - own_mass).sigmoid_()[..., None]
        return own.to(share.dtype).lerp_(shared.to(share.dtype), share).to(q.dtype).flatten(1, 2)
