"""What the stages ask of a model. Importing this does not import torch.

Tensor names carry their shape: T is a response's tokens.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rshd.schemas.records import Finish

if TYPE_CHECKING:
    from torch import Tensor

    from rshd.stages.policy.arithmetic.gradient_sum import GradientSum


@dataclass(frozen=True)
class Request:
    prompt: tuple[int, ...]
    key: int
    """Unsigned 64 bits, from `Stream.key`."""
    max_tokens: int
    """At least 1. The caller has already fitted it to the model's context."""


@dataclass(frozen=True)
class Completion:
    ids: tuple[int, ...]
    logprobs: tuple[float, ...]
    """At the policy's temperature, each exactly representable in float32."""
    finish: Finish
    entropy: float = 0.0
    """In nats, summed over the distributions that the tokens were drawn from."""


@dataclass(frozen=True)
class Pair:
    prompt: tuple[int, ...]
    response: tuple[int, ...]


@dataclass(frozen=True)
class Evidence:
    """One teacher-forced pass over a claimed sample, token by token."""

    chosen: tuple[int, ...]
    """What the sampler takes after the claimed tokens before it."""
    logprobs: tuple[float, ...]
    """Of the claimed tokens."""
    entropy: float = 0.0
    """As in `Completion`."""


class Share(NamedTuple):
    """Every `of`-th pack, from the one with this number."""

    number: int
    of: int


ALL = Share(0, 1)


class Sampler(Protocol):
    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        """Completions in the order of the requests; none depends on the others."""


class Policy(Sampler, Protocol):
    """A model with its temperature, stop ids and token budget."""

    @property
    def parameters(self) -> "dict[str, Tensor]":
        """The trained leaves, at least float32, in a fixed order. Callers change them in place between calls."""

    @property
    def gradient(self) -> "GradientSum":
        """What the backward passes since it was last cleared add up to."""

    def score(self, pairs: Sequence[Pair], share: Share = ALL) -> "Iterator[dict[int, Tensor]]":
        """Packs, each mapping a pair's index to its `logprobs_T`, which are the sampler's bit for bit.

        With autograd on, the caller runs one backward pass per pack before taking the next.
        """

    def examine(
        self, pairs: Sequence[Pair], keys: Sequence[int], weights: Sequence[Sequence[float]] | None = None
    ) -> list[Evidence]:
        """What an auditor needs in order to judge whether each response was sampled under its key.

        Given each token's weight, the same passes add the gradient of the weighted log-probs to the policy's.
        """

    def reset(self, seed: int) -> None:
        """Put the trained parameters where a training with this seed begins."""
