"""CPU time and peak memory for loading a generated file of each format, each in a fresh process.

python benchmarks/loading.py [ROWS]
"""

import csv
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from rshd.schemas.config import GradingConfig
from rshd.schemas.data import DataSource
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.data.overlap import shared_problems
from rshd.stages.tasks.graders.grader import Grader, resolve
from rshd.stages.tasks.workers.pool import Workers

FILES = ("worked.jsonl", "latex.csv", "choice.json", "verl.parquet")


def write(folder, count):
    import pyarrow.parquet

    rng = random.Random(0)
    words = ["apples", "shop", "sells", "each", "day", "more", "than", "twice", "how", "many", "left", "12"]
    texts = [" ".join(rng.choices(words, k=50)) for _ in range(count)]
    worked = ({"question": text, "answer": f"{text[::-1]}\n#### {n}"} for n, text in enumerate(texts))
    (folder / "worked.jsonl").write_text("\n".join(map(json.dumps, worked)))
    with (folder / "latex.csv").open("w", newline="") as file:
        rows = ((text, f"\\frac{{\\sqrt{{{n}}}}}{{7}}", n % 5) for n, text in enumerate(texts))
        csv.writer(file).writerows([("problem", "answer", "level"), *rows])
    choice = [{"question": text, "options": rng.sample(words, 4), "answer": "B"} for text in texts]
    (folder / "choice.json").write_text(json.dumps(choice))
    verl = [
        {"prompt": [{"role": "user", "content": text}], "reward_model": {"ground_truth": str(n)}}
        for n, text in enumerate(texts)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(verl), folder / "verl.parquet")


def measure(path):
    began = time.process_time()
    problems = load(DataSource(path=str(path))).problems
    loaded = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with Workers() as workers:
        Grader(resolve("auto", problems), GradingConfig(), workers).check(problems)
    checked = time.process_time()
    shared_problems(problems, problems[:1000])
    print(
        f"{path.name:13} {path.stat().st_size / 2**20:4.0f} MiB: load {loaded - began:.1f} s ({peak:.0f} MiB), "
        f"check answers {checked - loaded:.1f} s, overlap {time.process_time() - checked:.1f} s"
    )


def apart(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        apart(write, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000)
        for name in FILES:
            apart(measure, Path(scratch) / name)
