"""Where a DVC project's files lie. Evidence is not among them: DVC deletes and restores whatever it owns."""

from pathlib import Path

PARAMS = Path("params.yaml")
ACCEPTANCE = Path("acceptance.yaml")
GRAPH = Path("dvc.yaml")
WORKFLOW = Path(".github/workflows/rshd.yml")

OUT = Path("dvc-out")
KEY = OUT / "key"
PLAN = OUT / "plan.json"
FINISH = OUT / "finish"
SEALED = OUT / "run"
AUDIT = OUT / "audit.json"
JUNIT = OUT / "gate.xml"
MARKDOWN = OUT / "gate.md"
VERDICTS = (AUDIT, JUNIT, MARKDOWN)

METRICS = Path("metrics")
CURVES = Path("plots/steps.csv")


def receipts(stage: str, step: int | str) -> Path:
    return OUT / f"{stage}-{step}"
