"""What differs between two runs."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rshd.audit.files.integrity import refuse_damaged
from rshd.plan.changes import differing
from rshd.receipts import layout
from rshd.receipts.run import Run
from rshd.schemas.slots import Slot


@dataclass(frozen=True)
class Difference:
    same_content: bool
    ids: tuple[str, str]
    plan: dict[str, tuple[Any, Any]]
    first_record: str | None
    same_tokens: bool
    """In every slot that both runs have."""
    weights_l2: dict[str, float]
    """By seed: the distance between the runs' last weights, where they can be compared."""


def plan_differences(one: Run, other: Run) -> dict[str, tuple[Any, Any]]:
    """In all but what names a run: its id, time and DVC key."""

    def essence(run: Run) -> dict[str, Any]:
        plan = run.plan.model_dump(mode="json", exclude={"id": True, "time": True, "key": True, "source": {"tracked"}})
        return plan | {"files": run.plan_receipt.digests}

    return differing(essence(one), essence(other))


def _same_files(one: Run, other: Run, slot: Slot) -> bool:
    return len({layout.content_sha256([(slot, run.receipt(slot).digests)]) for run in (one, other)}) == 1


def _first_record(one: Run, other: Run, slot: Slot) -> str:
    for line, (left, right) in enumerate(zip_longest(one.records(slot), other.records(slot)), start=1):
        if left is None or right is None:
            return f"{slot}, record {line}: in one run only"
        if left != right:
            return f"{slot}, record {line}: {', '.join(differing(left.model_dump(), right.model_dump()))}"
    return f"{slot}: the same values, written differently"


def _tokens(run: Run, slot: Slot) -> list[tuple[int, ...]]:
    return [sample.ids for record in run.records(slot) if (sample := getattr(record, "sample", None))]


def _weights_apart(one: Run, other: Run, seed: int) -> float | None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    slots = [(run, layout.update_slot(seed, run.config.steps)) for run in (one, other)]
    paths = [path for run, slot in slots if run.has(slot) and (path := run.checkpoint(slot))]
    try:
        left, right = ({k: v for k, v in load_file(path).items() if k.startswith("weights/")} for path in paths)
    except (SafetensorError, TypeError, ValueError):
        return None
    if {name: array.shape for name, array in left.items()} != {name: array.shape for name, array in right.items()}:
        return None
    return math.sqrt(sum(float(((array.astype("float64") - right[name]) ** 2).sum()) for name, array in left.items()))


def compare_runs(one: Run, other: Run) -> Difference:
    """Files are first held to their receipts, so that an edited record cannot pass for the same content."""
    for run in (one, other):
        refuse_damaged(run.path)
    left, right = one.slots(), other.slots()
    shared = set(left) & set(right)
    changed = [slot for slot in left if slot in shared and not _same_files(one, other, slot)]
    alone = [slot for slot in left + right if slot not in shared]
    first = _first_record(one, other, changed[0]) if changed else f"{alone[0]}: in one run only" if alone else None
    seeds = [seed for seed in one.config.seeds if seed in other.config.seeds] if first else []
    distances = {str(seed): _weights_apart(one, other, seed) for seed in seeds}
    return Difference(
        same_content=first is None,
        ids=(one.plan.id, other.plan.id),
        plan=plan_differences(one, other),
        first_record=first,
        same_tokens=all(_tokens(one, slot) == _tokens(other, slot) for slot in changed),
        weights_l2={seed: distance for seed, distance in distances.items() if distance is not None},
    )


def describe_difference(found: Difference) -> str:
    lines = [
        f"Runs {found.ids[0]} and {found.ids[1]} have {'the same' if found.same_content else 'different'} content."
    ]
    lines.append("The plans differ in:" if found.plan else "The plans are the same.")
    lines += [f"  {key}: {left!r:.70} -> {right!r:.70}" for key, (left, right) in found.plan.items()]
    if not found.same_content:
        lines.append(f"First difference: {found.first_record}")
        lines.append(
            f"In the slots that both have, the sampled tokens {'are the same' if found.same_tokens else 'differ'}."
        )
        lines += [f"Seed {seed}: the last weights are {l2:.3g} apart (L2)." for seed, l2 in found.weights_l2.items()]
    return "\n".join(lines)
