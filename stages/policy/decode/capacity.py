"""The size and the layout of the cache."""

from typing import NamedTuple


class CacheCapacity(NamedTuple):
    """The cache is a line of places for tokens: all slots for prefixes, then all for sequences."""

    prefixes: int
    prefix_length: int
    sequences: int
    sequence_length: int

    @property
    def tokens(self) -> int:
        return self.prefixes * self.prefix_length + self.sequences * self.sequence_length

    @property
    def prefix_starts(self) -> range:
        return range(0, self.prefixes * self.prefix_length, self.prefix_length)

    @property
    def sequence_starts(self) -> range:
        return range(self.prefixes * self.prefix_length, self.tokens, self.sequence_length)
