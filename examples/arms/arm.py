"""The stages of dvc.yaml: `python arm.py ARM PRESET` trains one arm, and `inputs` in place of ARM names the inputs."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from rshd import api
from rshd.plan import planning, settings

PARAMS, OUT = Path("params.yaml"), Path("out")


def name_inputs(preset):
    """A plan that is never trained holds the digest of all that a run depends on."""
    with tempfile.TemporaryDirectory() as scratch:
        run = planning.start(settings.load_config(PARAMS, preset), Path(scratch, "plan"))
    plan = run.plan.model_dump(mode="json", include={"config", "source", "model"})
    (OUT / "inputs.json").write_text(json.dumps(plan | {"files": run.plan_receipt.digests}, indent=1))


def train(arm, preset):
    matched = {"method.match_tokens": OUT / "rshd"} if arm == "grpo" else {}
    run = api.run(PARAMS, preset=preset, settings={"method.arm": arm} | matched)
    shutil.copytree(run.path, OUT / arm, copy_function=shutil.copyfile)


if __name__ == "__main__":
    stage, preset = sys.argv[1:]
    OUT.mkdir(exist_ok=True)
    try:
        name_inputs(preset) if stage == "inputs" else train(stage, preset)
    except api.Refused as refusal:
        print(f"rshd: {refusal}", file=sys.stderr)
        sys.exit(2)
