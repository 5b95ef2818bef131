"""The maths grader beside plain math-verify: agreement with labels, and CPU time.

python benchmarks/grading.py RESPONSES.jsonl SOLUTIONS.jsonl

It needs math-verify installed. RESPONSES has problem, answer, response and correct;
SOLUTIONS has MATH's problem, answer and solution.
"""

import json
import os
import random
import sys
from itertools import pairwise
from pathlib import Path

from rshd.schemas.config import GradingConfig
from rshd.schemas.problem import Problem
from rshd.stages.tasks.graders.grader import Grader, Response
from rshd.stages.tasks.workers.pool import Workers

LONG_RESPONSES = 31_000
LONG_CHARACTERS = 7000  # About 2,000 tokens.


def cpu_seconds():
    """Of this process and of its workers that have ended."""
    return sum(os.times()[:4])


def ours(pairs):
    """Includes starting a worker, if an answer is long enough to need one."""
    groups = [(Problem(prompt="?", answer=answer), [Response(text)]) for answer, text in pairs]
    with Workers(1) as workers:
        return [grade.passed for (grade,) in Grader("math", GradingConfig(), workers).grade(groups)]


def math_verify(pairs):
    from math_verify import parse, verify

    return [verify(parse(f"${answer}$"), parse(text)) for answer, text in pairs]


def report(title, cases, graders):
    for grader in graders:
        began = cpu_seconds()
        verdicts = grader([(answer, text) for answer, text, _ in cases])
        seconds = cpu_seconds() - began
        agreed = sum(verdict == label for verdict, (*_, label) in zip(verdicts, cases, strict=True))
        print(f"{title:34} {grader.__name__:12} {agreed:6} of {len(cases):6} agree {seconds:7.2f} s")


def main(responses_file, solutions_file):
    responses, solutions = (
        [json.loads(line) for line in Path(file).read_bytes().splitlines()] for file in (responses_file, solutions_file)
    )
    both = (ours, math_verify)
    # math-verify's import and warm-up stay out of its time.
    math_verify([("x+1", r"\boxed{1+x}")])
    labelled = [(row["answer"], row["response"], row["correct"]) for row in responses]
    report("labelled responses", labelled, both)
    report("solutions, own answer", [(row["answer"], row["solution"], True) for row in solutions], both)
    shifted = pairwise(solutions)
    others = [(one["answer"], other["solution"], one["answer"] == other["answer"]) for one, other in shifted]
    report("solutions, another's answer", others, both)
    unboxed = [(row["answer"], row["solution"].replace("\\boxed", ""), True) for row in solutions]
    report("solutions, box removed", unboxed, both)
    rng = random.Random(0)
    working = "\n".join(text.rpartition("\n")[0] for _, text, _ in labelled if "boxed" not in text)
    long = []
    for answer, text, label in rng.choices(labelled, k=LONG_RESPONSES):
        start = rng.randrange(len(working) - LONG_CHARACTERS)
        long.append((answer, f"{working[start : start + LONG_CHARACTERS]}\n\n{text}", label))
    report("padded to 7,000 characters", long, [ours])
    report("padded, the first 500", long[:500], both)
    began = cpu_seconds()
    with Workers(1) as workers:
        workers.map(abs, [(n,) for n in range(20_000)], 5)
    print(f"a worker call costs {(cpu_seconds() - began) / 20_000 * 1e6:.0f} microseconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
