"""TRL's GRPOTrainer and rshd with its receipts, one after the other, each in a fresh process.

Both get the same model, problems, reward function, precision, adapters and token cap.

    python benchmarks/speed/versus_trl.py cpu
    python benchmarks/speed/versus_trl.py cpu-360m --data GSM8K.jsonl
    python benchmarks/speed/versus_trl.py gpu
    python benchmarks/speed/versus_trl.py paper
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from rshd.schemas.config import Config
from rshd.stages.builtin import arithmetic

HERE = Path(__file__).resolve().parent
SMOL, SMOL_360M = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
# Device, model, problems a step, token cap, and what is run.
WORKLOADS = {
    "cpu": ("cpu", SMOL, 4, 128, ["trl", "grpo-real", "grpo-mixed"]),
    "cpu-360m": ("cpu", SMOL_360M, 2, 200, ["trl", "grpo-mixed"]),
    "gpu": ("cuda", "qwen3-1.7b", 14, 1024, ["trl", "grpo-mixed", "rshd-mixed"]),
    "paper": ("cuda", "qwen3-4b", 14, 3072, ["rshd-mixed"]),
    "smoke": ("cpu", "qwen3-tiny", 1, 8, ["trl", "grpo-mixed", "rshd-mixed"]),
}
# Beyond those in trl_steps.py.
TRL_SETTINGS = {"cpu": {}, "cuda": {}}
PROMPT_TOKENS = 128


def prepare(model: str, device: str, problems: int, given: Path | None, scratch: Path) -> tuple[str, Path]:
    data = scratch / "problems.jsonl"
    if model in (SMOL, SMOL_360M):
        rows = [(row.prompt, row.answer) for row in arithmetic.problems("train", 0)]
        if given:
            read = map(json.loads, given.read_text(encoding="utf-8").splitlines())
            rows = [(row["question"], row["answer"].rpartition("####")[2].strip()) for row in read]
        lines = (json.dumps({"problem": problem, "answer": answer}) for problem, answer in rows[:problems])
        data.write_text("\n".join(lines) + "\n")
        return model, data
    # In another process, so that this one holds no GPU memory during the measurements.
    command = [HERE / "shaped.py", model, device, scratch / "model", data, str(problems), str(PROMPT_TOKENS)]
    subprocess.run([sys.executable, *command], check=True)
    return str(scratch / "model"), data


def contend(name: str, config: Config, trl_settings: dict, scratch: Path) -> dict:
    source, target = scratch / "config.json", scratch / "result.json"
    source.write_text(config.model_dump_json())
    script, extra = ("trl_steps.py", [json.dumps(trl_settings)]) if name == "trl" else ("rshd_steps.py", [])
    subprocess.run([sys.executable, HERE / script, source, target, *extra], check=True, stdout=sys.stderr)
    return json.loads(target.read_text())


def steady(result: dict, figure: str) -> float:
    """The mean without the first step, which pays for compiling and warming up, unless it is the only one."""
    return mean(step.get(figure, 0) for step in result["steps"][1:] or result["steps"])


def table(results: dict[str, dict]) -> str:
    lines = ["trainer      first s  later s  sampling s   tokens  peak GiB  evidence  TRL / this"]
    for name, result in results.items():
        later = steady(result, "seconds")
        ratio = f"{steady(results['trl'], 'seconds') / later:.2f}" if "trl" in results else "-"
        lines.append(
            f"{name:11} {result['steps'][0]['seconds']:8.1f} {later:8.1f} {steady(result, 'sampling'):11.1f}"
            f" {steady(result, 'tokens'):8.0f} {result['peak_gib']:9.2f}"
            f" {steady(result, 'evidence') / later:9.1%} {ratio:>11}"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--precision", choices=["float32", "bfloat16"])
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=["trl", "grpo-real", "grpo-mixed", "rshd-real", "rshd-mixed"])
    parser.add_argument("--trl", type=json.loads, help="GRPOConfig settings, as JSON")
    parser.add_argument("--data", type=Path, help="GSM8K's rows as JSON lines, in place of the built-in problems")
    parser.add_argument("--token-budget", type=int)
    parser.add_argument("--out", type=Path, help="write every step's figures here, as JSON")
    options = parser.parse_args()
    device, model, problems, cap, names = WORKLOADS[options.workload]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source, data = prepare(model, device, problems * options.steps, options.data, scratch)
        trained = model in (SMOL, SMOL_360M)
        real = "last_number" if trained else "mixed"
        for name in options.only or names:
            config = Config(
                steps=options.steps,
                problems_per_step=problems,
                device=device,
                token_budget=options.token_budget,
                grader=f"{HERE / 'rewards.py'}:{'mixed' if name.endswith('mixed') else real}",
                model={"name": source, "precision": options.precision, "thinking": not trained},
                data={"train": str(data)},
                method={"arm": "rshd" if name.startswith("rshd") else "grpo"},
                sampling={"max_tokens": cap},
            )
            results[name] = contend(name, config, TRL_SETTINGS[device] if options.trl is None else options.trl, scratch)
            if options.out:
                options.out.write_text(json.dumps(results, indent=1))
    print(table(results))


if __name__ == "__main__":
    main()
