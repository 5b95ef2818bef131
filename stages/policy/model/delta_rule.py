"""The gated delta rule over segments, and token by token. Each segment is cut into chunks from its own start.

Shapes: N tokens, S segments, B chunks, H heads, C tokens of a chunk, K key width, V value width.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rshd.stages.policy.arithmetic import delta_rule
from rshd.stages.policy.arithmetic.attention import TILE
from rshd.stages.policy.arithmetic.delta_rule import Rows
from rshd.stages.policy.arithmetic.elementary import in_order
from rshd.stages.policy.arithmetic.products import bfloat16_inside, by_length
from rshd.stages.policy.model.packing import Integers, runs
from rshd.stages.policy.model.recurrence import Recurrence, Scan, on


class _Chunks(NamedTuple):
    """All first chunks, then all second ones, and so on. Segments with more chunks come first in each round."""

    order_S: Integers
    rounds: list[slice]
    places_N: Integers
    """Of the tokens, among the rows of all chunks."""

    @classmethod
    def of(cls, lengths_S: Integers) -> "_Chunks":
        counts = -(-lengths_S // TILE)
        order = np.argsort(-counts, kind="stable")
        bounds = np.cumsum([0, *(np.count_nonzero(counts > number) for number in range(counts.max()))])
        number, within = np.divmod(runs(np.zeros_like(lengths_S), lengths_S), TILE)
        places = (bounds[number] + np.repeat(order.argsort(), lengths_S)) * TILE + within
        return cls(order, list(map(slice, bounds[:-1].tolist(), bounds[1:].tolist())), places)

    def spread(self, x_NI: Tensor) -> Tensor:
        """Rows past a segment's end are 0, which neither decay the state nor write to it."""
        rows = x_NI.new_zeros(self.rounds[-1].stop * TILE, x_NI.shape[1])
        return rows.index_copy_(0, on(x_NI, self.places_N), x_NI).view(-1, TILE, x_NI.shape[1])

    def gather(self, parts_BHCD: Sequence[Tensor]) -> Tensor:
        chunk, row = (on(parts_BHCD[0], one) for one in np.divmod(self.places_N, TILE))
        return torch.cat([part[chunk, :, row].flatten(1) for part in parts_BHCD], 1)


def _cut(rows: Rows, own: slice) -> Rows:
    def cut(one: Any) -> Any:
        return tuple(map(cut, one)) if isinstance(one, tuple) else one[own].detach()

    return Rows(*cut(rows))


def _behind(places: Tensor) -> Tensor:
    """By how many tokens each of a chunk's lies behind those at these places."""
    return (places[..., None] - torch.arange(TILE, device=places.device)).float()


class DeltaRule(Recurrence):
    """A token's input holds its queries and keys, each of length 1, its values, beta and the log of its decay."""

    def __init__(self, key_heads: int, heads: int, key_width: int, value_width: int, narrow: bool) -> None:
        super().__init__()
        self._key_heads, self._heads, self._narrow = key_heads, heads, narrow
        self._widths = [key_heads * key_width] * 2 + [heads * value_width, heads, heads]
        self.state_shape = heads, key_width, value_width

    def _rows(self, x_BCI: Tensor) -> Rows:
        """Neighbouring heads share their queries and keys."""
        counts, group = [self._key_heads] * 2 + [self._heads] * 3, self._heads // self._key_heads
        parts = zip(x_BCI.split_with_sizes(self._widths, 2), counts, strict=True)
        q, k, v, beta, g = (one.unflatten(2, (count, -1)).transpose(1, 2).contiguous() for one, count in parts)
        queries, keys = ([part.repeat_interleave(group, 1) for part in by_length(one, self._narrow)] for one in (q, k))
        return Rows((queries[0], queries[1]), (keys[0], keys[1]), v, beta, delta_rule.depths(g).cumsum(2))

    def _inverse(self, coupling_BHCC: Tensor, longest: int) -> Tensor:
        inverse = (_behind(torch.arange(TILE, device=coupling_BHCC.device)) == 0).to(coupling_BHCC.dtype)
        inverse = inverse.expand_as(coupling_BHCC).contiguous()
        for row in range(1, min(longest, TILE)):
            own = (..., slice(row, row + 1), slice(row))
            inverse[own] = delta_rule.inverse_row(coupling_BHCC[own], inverse[..., :row, :row], self._narrow)
        return inverse

    @bfloat16_inside()
    def scan(self, x_NI: Tensor, lengths_S: Integers, states: Tensor) -> Scan:
        chunks, narrow = _Chunks.of(lengths_S), self._narrow
        whole, behind = self._rows(chunks.spread(x_NI)), _behind(torch.arange(TILE, device=x_NI.device))
        coupling, weights = delta_rule.couplings(whole, whole.keys, whole.depth, behind, narrow)
        inverse = self._inverse(coupling, lengths_S.max())
        states, outputs, saved = states.index_select(0, on(x_NI, chunks.order_S)), [], []
        for own in chunks.rounds:
            rows, state = _cut(whole, own), states[: own.stop - own.start].clone()
            recalled, errors, residuals = delta_rule.recall(rows, delta_rule.readable(state, narrow), narrow)
            writes = delta_rule.solve(inverse[own], residuals, narrow)
            outputs.append(delta_rule.output(recalled, weights[own], writes, narrow))
            states[: len(state)] = delta_rule.next_state(state, rows.keys, rows.depth, writes, narrow)
            saved += [state, errors, *writes]
        after = states.index_select(0, on(x_NI, chunks.order_S.argsort()))
        return Scan(chunks.gather([torch.cat(outputs)]), after, [x_NI, inverse, *saved])

    @bfloat16_inside()
    def scan_backward(
        self, saved: Sequence[Tensor], lengths_S: Integers, dy_NO: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        chunks, (x_NI, inverse, *kept) = _Chunks.of(lengths_S), (one.detach() for one in saved)
        whole, behind = self._rows(chunks.spread(x_NI)), _behind(torch.arange(TILE, device=x_NI.device))
        dy = chunks.spread(dy_NO).unflatten(2, (self._heads, -1)).transpose(1, 2).contiguous()
        after, found = after.index_select(0, on(x_NI, chunks.order_S)), []
        for number, own in reversed(list(enumerate(chunks.rounds))):
            state, errors, integers, scales = kept[4 * number : 4 * number + 4]
            solved = inverse[own].detach(), errors, (integers, scales)
            *gradients, after[: len(state)] = delta_rule.chunk_backward(
                _cut(whole, own), solved, state, behind, dy[own], after[: len(state)], self._narrow
            )
            found.append(gradients)
        dq, dk, *others = (torch.cat(parts) for parts in zip(*reversed(found), strict=True))
        shared = [in_order(one.unflatten(1, (self._key_heads, -1)).unbind(2)) for one in (dq, dk)]
        return chunks.gather([*shared, *others]), after.index_select(0, on(x_NI, chunks.order_S.argsort()))

    def memory(self, states: Tensor) -> list[Tensor]:
        """The state before the current chunk, plain and quantised. Then the chunk's depths, T, keys, r and writes."""
        count, heads, key_width, value_width = states.shape
        integers = torch.bfloat16 if self._narrow else states.dtype

        def rows() -> Iterator[tuple[int, torch.dtype]]:
            yield from ((1, torch.float64), (TILE, states.dtype))
            for width in (key_width, value_width, value_width):
                yield from ((width, integers), (1, states.dtype))

        chunk = [states.new_zeros(count, heads, TILE, width, dtype=dtype) for width, dtype in rows()]
        return [states, *delta_rule.readable(states, self._narrow), *chunk]

    @bfloat16_inside()
    def step(self, x_SI: Tensor, memory: Sequence[Tensor], slots_S: Tensor, lengths_S: Tensor) -> Tensor:
        """Rows that an earlier chunk left behind get a weight of 0."""
        narrow, places_S, rows = self._narrow, lengths_S % TILE, self._rows(x_SI[:, None])
        depth, inverse, keys, residuals, writes = memory[3:4], memory[4:5], memory[5:7], memory[7:9], memory[9:]

        def read(stored: Sequence[Tensor], slots: Tensor = slots_S) -> Any:
            return tuple(one.index_select(0, slots) for one in stored)

        def store(stored: Sequence[Tensor], new: Sequence[Tensor]) -> Sequence[Tensor]:
            for whole, row in zip(stored, new, strict=True):
                whole[slots_S, :, places_S] = row[:, :, 0]
            return stored

        earlier = depth[0][slots_S, :, places_S - 1] * (places_S > 0)[:, None, None]
        rows, behind = rows._replace(depth=rows.depth + earlier[:, :, None]), _behind(places_S[:, None, None])
        (deepest,) = read(store(depth, [rows.depth]))
        coupling, weights = delta_rule.couplings(rows, read(store(keys, rows.keys)), deepest, behind, narrow)
        row = delta_rule.inverse_row(coupling, read(inverse)[0], narrow) + (behind == 0).to(x_SI.dtype)
        store(inverse, [row])
        recalled, _, residual = delta_rule.recall(rows, read(memory[1:3]), narrow)
        write = delta_rule.solve(row, read(store(residuals, residual)), narrow)
        out = delta_rule.output(recalled, weights, read(store(writes, write)), narrow)
        if len(full := slots_S[places_S == TILE - 1]):
            (before,), (deepest,) = read(memory[:1], full), read(depth, full)
            state = delta_rule.next_state(before, read(keys, full), deepest, read(writes, full), narrow)
            for whole, new in zip(memory[:3], (state, *delta_rule.readable(state, narrow)), strict=True):
                whole.index_copy_(0, full, new)
        return out.flatten(1)
