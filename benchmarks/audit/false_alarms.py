"""Audit honest runs under another token budget and thread count, and print how close each tolerance came.

python benchmarks/audit/false_alarms.py diagnostic | float32 | bfloat16 | RUN
"""

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

sys.path.extend(str(Path(__file__).resolve().parents[2] / folder) for folder in ("tests", "tests/audit"))

from harness import train
from honest import Text, quickly, threads
from tiny_models import SHAPES, build_model

from rshd.audit.levels import audit
from rshd.audit.model import steps
from rshd.audit.options import AuditOptions
from rshd.receipts.run import Run
from rshd.schemas.audit import Level

RUNS = 20


def diagnostic(scratch):
    for first in range(0, 100, 25):
        yield train(scratch / str(first), f"seeds={list(range(first, first + 25))}"), AuditOptions(token_budget=23)


def tiny(scratch, precision):
    """All served architectures, both tunings and optimisers, and up to ten steps between checkpoints."""
    text, architectures = Text(scratch), itertools.cycle(SHAPES)
    for number in range(RUNS):
        model = build_model(scratch / f"model-{number}", next(architectures), seed=number)
        settings = [
            f"model.name={model}",
            f"model.precision={precision}",
            f"model.tuning={('lora', 'full')[number % 2]}",
            f"seeds={number}",
            f"steps={(3, 3, 10)[number % 3]}",
            f"checkpoint_every={(1, 3, 10)[number % 3]}",
            f"sampling.temperature={(1.0, 1.0, 0.7, 0.7)[number % 4]}",
            f"optimizer.name={'sgd' if number % 7 == 6 else 'adamw'}",
            f"optimizer.learning_rate={(1e-5, 1e-4, 1e-3, 3e-3, 1e-3)[number % 5]}",
            "problems_per_step=3",
            "sampling.max_tokens=24",
            "sampling.note_tokens=24",
        ]
        yield text.train(scratch / f"run-{number}", *settings), AuditOptions(graders=(text.grader,), token_budget=100)


def runs(campaign, scratch):
    if campaign in ("float32", "bfloat16"):
        return tiny(scratch, campaign)
    return diagnostic(scratch) if campaign == "diagnostic" else [(Run(campaign), AuditOptions(token_budget=300))]


def in_float32():
    """A stand-in for hardware that rounds bfloat16 quite differently: here, not at all."""
    load = steps.load_policy

    def widened(config, *arguments):
        model = config.model.model_copy(update={"precision": "float32"})
        return load(config.model_copy(update={"model": model}), *arguments)

    return mock.patch("rshd.audit.model.steps.load_policy", widened)


def summarise(title, reports):
    tokens = sum(report.tokens for report in reports)
    steerable = sum(report.tokens * (report.steerable_share or 0) for report in reports) / tokens
    mismatched = sum(report.mismatched_tokens for report in reports) / tokens
    print(f"{title}: {dict(Counter(report.verdict for report in reports))}")
    print(f"  {tokens} tokens, {mismatched:.3%} not the auditor's choice, {steerable:.3%} steerable")
    for name in dict.fromkeys(name for report in reports for name in report.measures):
        found = [report.measures[name] for report in reports if name in report.measures]
        worst = max(found, key=lambda one: one.largest / one.tolerance)
        print(f"  {name:20} {worst.largest:9.2g} of {worst.tolerance:.2g}")
    for number, report in enumerate(reports):
        for check in report.checks:
            if check.required and check.message and "not reached" not in check.message:
                print(f"  run {number}, check {check.number}: {check.message}")


def main(campaign):
    reports, widened = [], []
    with tempfile.TemporaryDirectory() as scratch, quickly(), threads(1):
        for run, options in runs(campaign, Path(scratch)):
            with threads(2):
                reports.append(audit(run.path, Level.UPDATES, options))
            if run.config.precision == "bfloat16":
                with in_float32():
                    widened.append(audit(run.path, Level.UPDATES, options))
    summarise(campaign, reports)
    if widened:
        summarise(f"{campaign}, audited in float32", widened)
    return any(report.verdict != "passed" for report in reports)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
