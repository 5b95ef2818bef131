"""CPU time and peak memory of `rshd run --plan-only` on generated data sets, each in a fresh process.

python benchmarks/loading.py [NAME]...

`dapo` and `open-r1` have the rows, columns and row sizes of DAPO-Math-17k and OpenR1-Math-220k's default subset.
"""

import csv
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = 100_000
WORDS = ["apples", "shop", "sells", "each", "day", "more", "than", "twice", "how", "many", "left", "12"]
RNG = random.Random(0)
REWARDS = """
def trl(completions, solution, **kwargs):
    return [0.0] * len(completions)

def verl(data_source, solution_str, ground_truth, extra_info=None):
    return float(ground_truth in solution_str)
"""


def text(words=50):
    return " ".join(RNG.choices(WORDS, k=words))


def user(content):
    return {"role": "user", "content": content}


def parquet(path, rows, repeats=1):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(list(rows))
    pyarrow.parquet.write_table(pyarrow.concat_tables([table] * repeats), path, compression="zstd")


def worked(folder):
    rows = ({"question": text(), "answer": f"{text()}\n#### {n}"} for n in range(ROWS))
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))


def latex(folder):
    with (folder / "train.csv").open("w", newline="") as file:
        rows = ((text(), f"\\frac{{\\sqrt{{{n}}}}}{{7}}", n % 5) for n in range(ROWS))
        csv.writer(file).writerows([("problem", "answer", "level"), *rows])


def choice(folder):
    rows = [{"question": text(), "options": RNG.sample(WORDS, 4), "answer": "B"} for _ in range(ROWS)]
    (folder / "train.json").write_text(json.dumps(rows))


def dapo(folder):
    rows = (
        {"data_source": "math_dapo", "prompt": [user(text(110))], "ability": "MATH"}
        | {"reward_model": {"ground_truth": str(n), "style": "rule"}, "extra_info": {"index": str(uuid.UUID(int=n))}}
        for n in range(17_917)
    )
    parquet(folder / "train.parquet", rows, repeats=100)


def open_r1(folder):
    traces = [text(3_000) for _ in range(64)]

    def row(n):
        problem, generations = text(), [f"<think>{n} {trace}</think> \\boxed{{{n}}}" for trace in RNG.sample(traces, 2)]
        cells = {"problem": problem, "solution": text(200), "answer": str(n), "source": "olympiads"}
        cells |= {"uuid": str(uuid.UUID(int=n)), "generations": generations, "correctness_math_verify": [True, False]}
        return cells | {"messages": [user(problem), {"role": "assistant", "content": generations[0]}]}

    for shard in range(10):
        parquet(folder / f"train-{shard:05}-of-00010.parquet", map(row, range(shard, 93_733, 10)))


SETS = {
    "worked": (worked, "auto"),
    "latex": (latex, "auto"),
    "choice": (choice, "auto"),
    "dapo": (dapo, "auto", "reward.py:verl"),
    "open-r1": (open_r1, "auto", "reward.py:trl"),
}


def measure(name, write, *graders):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "set").mkdir()
        (folder / "reward.py").write_text(REWARDS)
        # Apart, so that the measured process does not inherit its memory.
        writer = multiprocessing.get_context("spawn").Process(target=write, args=(folder / "set",))
        writer.start()
        writer.join()
        for number, grader in enumerate(graders):
            command = [sys.executable, "-m", "rshd", "run", "--preset", "paper", "--device", "cpu", "--plan-only"]
            for setting in ("data.train=set", "data.eval=builtin:arithmetic", "evaluation.split_by=null"):
                command += ["--set", setting]
            command += ["--set", f"model.name={MODEL}", "--set", f"grader={grader}", "--out", f"run-{number}"]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
                told = process.stderr.read().decode()
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(told)
            plan = json.loads((folder / f"run-{number}/plan.json").read_text())["predicate"]
            seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print(f"{name}, {grader}: {plan['data']['train']['problems']:,} problems, {seconds:.0f} s, {peak:.0f} MiB")


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        measure(name, *SETS[name])
