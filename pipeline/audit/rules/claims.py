"""The samples in a slot, each with the key under which it is claimed to have been drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rshd.audit.results import named
from rshd.schemas.config import Config
from rshd.schemas.records import Evaluation, Note, Record, Replay, Rollout, Sample
from rshd.schemas.slots import Slot, counted
from rshd.stages.streams import Stream

Sampled = Rollout | Note | Replay | Evaluation


@dataclass(frozen=True)
class Claim:
    where: str
    sample: Sample
    key: int


def claims(slot: Slot, records: Sequence[Record], config: Config) -> Iterator[Claim]:
    keyed = counted(slot, config)
    sets = {name: number for number, name in enumerate(sorted(config.data.eval))}
    for record in records:
        if isinstance(record, Sampled) and record.sample:
            number = sets[record.set] if isinstance(record, Evaluation) else getattr(record, "replay", 0)
            yield Claim(named(slot, record), record.sample, Stream.at(keyed, *record.place, number).key)
