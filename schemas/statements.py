"""The three receipts of a run, each an in-toto Statement v1: the plan, one per slot, and the seal."""

from typing import Annotated, Final, Literal

from pydantic import ConfigDict, Field, WithJsonSchema

from rshd.schemas.base import Count, Frozen, Metrics, Positive, Sha256
from rshd.schemas.config import Config
from rshd.schemas.data import DataOrigin
from rshd.schemas.rules import RuleVersions
from rshd.schemas.slots import Slot

FORMAT: Final = 2

Commit = Annotated[str, Field(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]


class Digest(Frozen):
    sha256: Sha256


class Resource(Frozen):
    name: str
    """A path inside the run."""
    digest: Digest


def resources(digests: dict[str, str]) -> tuple[Resource, ...]:
    return tuple(Resource(name=name, digest=Digest(sha256=value)) for name, value in digests.items())


class Environment(Frozen):
    """Where and how the work was done, as its author says. It changes no bit, and an audit allows nothing for it."""

    libraries: dict[str, str]
    device: str
    threads: Positive | None
    """Null for a stage that runs no model."""
    processes: Positive
    token_budget: Positive | None


class Source(Frozen):
    """The code that ran: this package, and the user's own grader and prompts. Copied under `source/`."""

    version: str
    tracked: dict[str, str]
    """For each copied file that belongs to the repository, its path there."""
    differences: tuple[str, ...]
    """How the source differs from the commit, or why there is no commit. Empty means clean."""
    uncopied: dict[str, Sha256] = {}
    """The user's files that git does not track. They may hold secrets, so the run has only their digests."""


class Model(Frozen):
    sha256: Sha256
    """Of the base model's config and weight files."""
    revision: str | None
    """The hub commit that was used."""


class ChatFormat(Frozen):
    """With `tokenizer.json`, all that turns text into the model's prompts."""

    template: str | None
    special_tokens: dict[str, str]
    stop_ids: tuple[Count, ...]
    hidden_tokens: tuple[str, ...] = ()
    """Control tokens, which no grader is shown."""
    context: Positive


class Stamp(Frozen):
    format: Annotated[int, WithJsonSchema({"const": FORMAT})] = FORMAT
    """As stored. An upgrade leaves it as it is."""
    commit: Commit | None
    source_sha256: Sha256
    time: str
    """UTC, by the author's clock."""


class Plan(Stamp):
    id: Annotated[str, Field(pattern="^[0-9A-Za-z-]{1,64}$")]
    key: str | None
    """Ties the run to the DVC chain that started it."""
    config: Config
    rules: RuleVersions
    source: Source
    data: dict[str, DataOrigin]
    model: Model | None
    parent: Sha256 | None
    """The seal of the run whose final weights this one starts from."""
    matched: Sha256 | None
    """The seal of the run whose token count set this one's steps."""
    environment: Environment


def release_to_install(version: object) -> str:
    """`version` is the one in a run's plan, which may be any text."""
    return f"install rshd {version!s:.40}, which made the run"


class Work(Stamp):
    slot: Slot
    inputs: tuple[Resource, ...]
    previous: Sha256
    """The receipt before this one in the seed's chain; for its first slot, the plan."""
    metrics: Metrics
    environment: Environment
    seconds: Annotated[float, Field(ge=0)]


class Spread(Frozen):
    mean: float
    std: float | None
    """Sample standard deviation over seeds; null for one seed."""
    min: float
    max: float


class Seal(Stamp):
    checksum: Sha256
    """Of the seal's own file with these digits set to 0, since no other receipt covers that file."""
    content_sha256: Sha256
    remarks: tuple[str, ...]
    """What a reader must know in order not to read too much into the metrics."""
    seeds: dict[str, Metrics]
    summary: dict[str, Spread]


class Statement(Frozen):
    model_config = ConfigDict(serialize_by_alias=True)

    type: Literal["https://in-toto.io/Statement/v1"] = Field(default="https://in-toto.io/Statement/v1", alias="_type")
    subject: tuple[Resource, ...]

    @property
    def digests(self) -> dict[str, str]:
        return {resource.name: resource.digest.sha256 for resource in self.subject}


class PlanReceipt(Statement):
    """Its subjects are the run's inputs and the copy of its source."""

    predicateType: Literal["urn:rshd:plan:1"] = "urn:rshd:plan:1"
    predicate: Plan


class SlotReceipt(Statement):
    """Its subjects are the slot's other files."""

    predicateType: Literal["urn:rshd:slot:1"] = "urn:rshd:slot:1"
    predicate: Work


class SealReceipt(Statement):
    """Its subjects are the plan and every slot's receipt."""

    predicateType: Literal["urn:rshd:seal:1"] = "urn:rshd:seal:1"
    predicate: Seal
