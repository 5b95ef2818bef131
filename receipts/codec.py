"""Models to bytes and back. Both ways, the JSON Schema of the run's format has the last word."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import jiter
import jsonschema_rs
from pydantic import ValidationError

from rshd.receipts.layout import MAX_LINE
from rshd.schemas.base import Frozen
from rshd.schemas.errors import Damaged, Unsupported
from rshd.schemas.packed import Packer, Unpacker
from rshd.schemas.publish import schema_path
from rshd.schemas.statements import FORMAT, PlanReceipt, release_to_install
from rshd.schemas.upgrade import upgrade

M = TypeVar("M", bound=Frozen)

# A validator's message quotes the offending value, which may be huge.
_MESSAGE_CHARACTERS = 200


@cache
def _validator(model: type[Frozen], stored_format: int) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(json.loads(schema_path(model, stored_format).read_bytes()))


def _validate(value: Any, model: type[Frozen], where: str, stored_format: int) -> None:
    try:
        _validator(model, stored_format).validate(value)
    except jsonschema_rs.ValidationError as error:
        path = ".".join(map(str, error.instance_path))
        reason = error.message[-_MESSAGE_CHARACTERS:]
        raise Damaged(f"{where}: not a valid {model.__name__} at '{path}': {reason}") from None
    except ValueError as error:
        raise Damaged(f"{where}: not strict JSON: {str(error)[:_MESSAGE_CHARACTERS]}") from None


def _encode(item: Frozen, packer: Packer | None, indent: int | None) -> bytes:
    # Dumped in Python mode, where a NaN stays a NaN for `json` to refuse and does not become null.
    value = item.model_dump(context=packer)
    separators = (",", ": " if indent else ":")
    text = json.dumps(value, allow_nan=False, ensure_ascii=False, indent=indent, separators=separators)
    data = text.encode() + b"\n"
    parse(data, type(item), "the record being written", FORMAT)
    return data


def encode(item: Frozen) -> bytes:
    return _encode(item, None, indent=1)


def encode_lines(items: Iterable[Frozen]) -> tuple[bytes, bytes]:
    """JSON Lines, and the packed numbers that the lines point into."""
    packer = Packer()
    lines = [_encode(item, packer, indent=None) for item in items]
    if any(len(line) > MAX_LINE for line in lines):
        raise Damaged(f"the record being written is longer than {MAX_LINE} bytes")
    return b"".join(lines), bytes(packer.data)


def _json(data: bytes, where: str) -> Any:
    """The parser refuses duplicate keys, NaN and deep nesting."""
    try:
        return jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        raise Damaged(f"{where}: not strict JSON: {str(error)[:_MESSAGE_CHARACTERS]}") from None


def parse(data: bytes, model: type[Frozen], where: str, stored_format: int) -> Any:
    """Plain values that fit the model's schema in the format that they were stored in, as today's format has them."""
    value = _json(data, where)
    _validate(value, model, where, stored_format)
    return upgrade(value, model, stored_format)


def parse_lines(data: bytes, model: type[Frozen], where: str, stored_format: int) -> Iterator[Any]:
    # Only the newline byte ends a record; U+2028 and its like are ordinary text.
    start, number = 0, 1
    while start < len(data):
        end = data.find(b"\n", start, start + MAX_LINE)
        if end < 0:
            raise Damaged(f"{where}, line {number}: no newline within {MAX_LINE} bytes")
        yield parse(data[start:end], model, f"{where}, line {number}", stored_format)
        start, number = end + 1, number + 1


def _build(value: Any, model: type[M], where: str, unpacker: Unpacker | None) -> M:
    try:
        return model.model_validate(value, context=unpacker)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"]))
        raise Damaged(f"{where}: not a valid {model.__name__} at '{path}': {first['msg']}") from None


def decode(data: bytes, model: type[M], where: str, stored_format: int) -> M:
    return _build(parse(data, model, where, stored_format), model, where, None)


def decode_plan(data: bytes, where: str) -> PlanReceipt:
    """A plan names its own format, and so that of every other file of its run."""
    match _json(data, where):
        case {"predicate": {"format": int(named), "source": {"version": version}}} if named > 0:
            pass
        case _:
            return decode(data, PlanReceipt, where, FORMAT)
    if named > FORMAT:
        raise Unsupported(f"{where} is in a later format than {FORMAT}; {release_to_install(version)}")
    value = parse(data, PlanReceipt, where, int(named))
    try:
        return _build(value, PlanReceipt, where, None)
    except Damaged as error:
        if named == FORMAT:
            raise
        raise Unsupported(f"{error}. Its own release may allow that; {release_to_install(version)}") from None


def decode_lines(data: bytes, packed: bytes, model: type[M], where: str, stored_format: int) -> list[M]:
    unpacker = Unpacker(packed)
    values = enumerate(parse_lines(data, model, where, stored_format), start=1)
    items = [_build(value, model, f"{where}, line {number}", unpacker) for number, value in values]
    if unpacker.offset != len(packed):
        raise Damaged(f"{where}: the records use {unpacker.offset} packed bytes, found {len(packed)}")
    return items
