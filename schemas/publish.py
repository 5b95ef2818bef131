"""The JSON Schemas of everything stored in a run.

`python -m rshd.schemas.publish` writes those of the newest format. A released format's are never changed.
"""

import json
from pathlib import Path

from rshd.schemas.base import Frozen
from rshd.schemas.problem import Problem
from rshd.schemas.records import RECORD_TYPES
from rshd.schemas.statements import FORMAT, ChatFormat, PlanReceipt, SealReceipt, SlotReceipt

STORED: tuple[type[Frozen], ...] = (
    PlanReceipt,
    SlotReceipt,
    SealReceipt,
    Problem,
    ChatFormat,
    *RECORD_TYPES.values(),
)


def schema_path(model: type[Frozen], stored_format: int = FORMAT) -> Path:
    return Path(__file__).resolve().parent / "json" / f"format-{stored_format}" / f"{model.__name__}.json"


def schema_text(model: type[Frozen]) -> str:
    schema = model.model_json_schema(mode="serialization")
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"


if __name__ == "__main__":
    schema_path(PlanReceipt).parent.mkdir(exist_ok=True)
    for stored in STORED:
        schema_path(stored).write_text(schema_text(stored), encoding="utf-8")
