"""Stored values of an earlier format, brought to today's when they are read. No file is ever rewritten.

A setting that a plan lacks takes its default. If the default is not what older runs did, set it here.
"""

from typing import Any

from rshd.schemas.base import Frozen
from rshd.schemas.records import Update
from rshd.schemas.statements import PlanReceipt

# Format 1 names no versions, so version 1 stands for whatever the release that made the run did.
_UNNAMED_RULES = dict.fromkeys(("arithmetic", "data", "graders", "screen", "prompts", "metrics"), 1)


def upgrade(value: Any, model: type[Frozen], stored_format: int) -> Any:
    """`value` fits the schema that `model` had in that format, and is changed in place."""
    if stored_format == 1 and model is PlanReceipt:
        value["predicate"]["rules"] = _UNNAMED_RULES
        value["predicate"]["config"]["prompts"]["format"] = "chat"
    if stored_format == 1 and model is Update:
        # It said that the digests of the step's weights differ, which they show themselves.
        del value["rebuilt"]
    return value
