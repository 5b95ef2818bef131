"""The five arms on the control task, with GRPO at RSHD's token count.

python benchmarks/arms.py FOLDER [--seeds 42,43,44,45,46]    arms already in FOLDER are not trained again
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from rshd import api
from rshd.read.text import table
from rshd.schemas.config import Arm

FUNNEL = ("written", "leaked", "malformed", "no_gain", "admitted", "revised")


def trained(arm, folder, seeds):
    if (folder / arm).exists():
        return api.open_run(folder / arm)
    matched = {"method.match_tokens": folder / Arm.RSHD} if arm is Arm.GRPO else {}
    started = time.perf_counter()
    run = api.run(preset="control", settings={"seeds": seeds, "method.arm": arm} | matched, out=folder / arm)
    print(f"{arm}: {time.perf_counter() - started:.0f} s", flush=True)
    return run


def row(run):
    seeds = run.seal.seeds.values()
    return [
        run.config.method.arm,
        " ".join(f"{one['eval_pass_rate']:.2f}" for one in seeds),
        *(str(sum(one[f"notes_{count}"] for one in seeds)) for count in FUNNEL),
        " ".join(f"{one['chance_excess']:+.3f}" for one in seeds if "chance_excess" in one),
        str(sum(one["chance_beaten"] for one in seeds)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", default="42,43,44,45,46")
    arguments = parser.parse_args()
    runs = [trained(arm, arguments.folder, arguments.seeds) for arm in Arm]
    print(table(["arm", "held out, by seed", *FUNNEL, "chance excess", "flagged"], map(row, runs)), flush=True)
    subprocess.run([sys.executable, "-m", "rshd", "compare", *(run.path for run in runs)], check=True)
