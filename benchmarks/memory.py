"""What each process holds for a model under AdamW in bfloat16, by a formula that tests/core/test_memory.py checks.

python benchmarks/memory.py                 the manual's table, from Qwen3's shapes
python benchmarks/memory.py MODEL           the formula beside the measured memory of 1, 2 and 3 processes
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rshd.stages.policy.train.shards import BUCKET

GIB = 2**30
DEVICE_GIB = 79
# What is left for the activations of a pass, or else the KV cache, at a `token_budget` of 1,024.
WORKING_GIB = 9
# Parameters, and of those in the largest tensor, in billions.
QWEN3 = {"0.6B": (0.6, 0.156), "1.7B": (1.72, 0.311), "4B": (4.02, 0.389), "8B": (8.19, 0.622), "14B": (14.8, 0.778)}
_LAUNCH = """
import atexit, os, resource
from rshd.__main__ import main
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
atexit.register(lambda: open(f"peak-{os.environ['RANK']}", "w").write(str(peak())))
main()
"""


def full_tuning(parameters: float, largest: float, processes: int, device: str = "cuda") -> float:
    """Bytes at the end of a backward pass.

    Every process has the float32 weights and their 16-bit integers. An owner has the int64 sum, two float32 moments
    and, in the host's memory, the first weights. Sums for other owners are at most a bucket, or one tensor.
    """
    owned = (20 if device == "cpu" else 16) * parameters / processes
    return 6 * parameters + owned + (8 * max(largest, BUCKET[device]) if processes > 1 else 0)


def lora(parameters: float, adapters: float = 0) -> float:
    """The stored 16-bit weights, and the merged ones as integers, by rows and by columns. Adapters are about 1%."""
    return 6 * parameters + 32 * adapters


def table() -> None:
    print("| Qwen3 | LoRA | Full tuning on 1 device | On 2 | On 4 | On 8 |\n|---|--:|--:|--:|--:|--:|")
    for name, (size, largest) in QWEN3.items():
        needs = [
            lora(size * 1e9, size * 1e7),
            *(full_tuning(size * 1e9, largest * 1e9, count) for count in (1, 2, 4, 8)),
        ]
        cells = (f"{one / GIB:.0f}" if one / GIB + WORKING_GIB <= DEVICE_GIB else "no" for one in needs)
        print(f"| {name} | {' | '.join(cells)} |")


def measure(model: str) -> None:
    from safetensors import safe_open

    from rshd.plan import base_model

    sizes = []
    for path in base_model.locate(model, None).glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            sizes += [file.get_tensor(name).numel() for name in file.keys()]  # noqa: SIM118
    grader = f"{Path(__file__).resolve().parent}/speed/rewards.py:mixed"
    settings = (
        f"model.name={model}", "model.tuning=full", f"grader={grader}", "method.arm=grpo", "data.eval=null",
        "steps=1", "problems_per_step=1", "sampling.max_tokens=4",
    )  # fmt: skip
    for processes in (1, 2, 3):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "launch.py").write_text(_LAUNCH)
            launch = (
                "-m",
                "torch.distributed.run",
                "--master-addr=127.0.0.1",
                f"--nproc-per-node={processes}",
                "launch.py",
            )
            run = "run", "--preset", "smol", *(part for one in settings for part in ("--set", one))
            done = subprocess.run(
                [sys.executable, *launch, *run], cwd=folder, env=os.environ | {"RSHD_COMPILE": "0"},
                capture_output=True, text=True, check=True,
            )  # fmt: skip
            peak = max(int(path.read_text()) for path in Path(folder).glob("peak-*"))
        content = next(line for line in done.stdout.splitlines() if line.startswith("content"))
        formula = full_tuning(sum(sizes), max(sizes), processes, "cpu")
        print(f"{processes} process(es): formula {formula / GIB:.2f} GiB, resident {peak / GIB:.2f} GiB, {content:.25}")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else table()
