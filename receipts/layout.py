"""Where things lie in a run folder, and how large they may be."""

from collections.abc import Iterable, Mapping

from rshd.receipts import digests
from rshd.schemas.config import Config
from rshd.schemas.slots import Slot, Stage, step_slots

PLAN = "plan.json"
SEAL = "receipt.json"
SOURCE = "source/"
TOKENIZER = "inputs/tokenizer.json"
CHAT = "inputs/chat.json"
ADAPTER = "inputs/adapter.safetensors"
# Where the next slot or the seal is built. Only a run that was killed has it.
STAGING = ".staging"
BLANK_CHECKSUM = "0" * 64

# Bytes. Whatever is parsed is first held to one of these.
MAX_DOCUMENT = 128 * 2**20
MAX_LINE = 64 * 2**20
MAX_RECORDS = 2**30


def problems(name: str) -> str:
    return f"inputs/{name}.jsonl"


def parent_weights(seed: int) -> str:
    return f"inputs/parent-{seed}.safetensors"


def parent_checkpoint(seed: int) -> str:
    return f"inputs/parent-{seed}-checkpoint.safetensors"


def receipt(slot: Slot) -> str:
    return f"{slot.path}/receipt.json"


def records(slot: Slot) -> str:
    return f"{slot.path}/records.jsonl"


def packed(slot: Slot) -> str:
    return f"{slot.path}/packed.bin"


def checkpoint(slot: Slot) -> str:
    return f"{slot.path}/checkpoint.safetensors"


def update_slot(seed: int, step: int) -> Slot:
    return Slot(seed=seed, step=step, stage=Stage.UPDATE)


def before(config: Config, slot: Slot) -> Slot | None:
    """The previous slot in the seed's chain."""
    chain = step_slots(config, slot.seed, slot.step - 1) if slot.step else []
    chain += step_slots(config, slot.seed, slot.step)
    place = chain.index(slot)
    return chain[place - 1] if place else None


def inputs(config: Config, slot: Slot) -> list[Slot]:
    """The slots whose records this one is made from: the last update, and its own step so far."""
    own = step_slots(config, slot.seed, slot.step)
    return ([update_slot(slot.seed, slot.step - 1)] if slot.step > 1 else []) + own[: own.index(slot)]


def with_checksum(seal: bytes, current: str = BLANK_CHECKSUM) -> bytes:
    """The seal's bytes with the right checksum in place of the current one."""
    old, blank = current.encode(), BLANK_CHECKSUM.encode()
    return seal.replace(old, digests.of_bytes(seal.replace(old, blank, 1)).encode(), 1)


def content_sha256(slots: Iterable[tuple[Slot, Mapping[str, str]]]) -> str:
    """Over each slot's records. Updates name their weights by digest, so kept checkpoints add nothing."""
    return digests.of_listing({name: found[name] for slot, found in slots for name in (records(slot), packed(slot))})
