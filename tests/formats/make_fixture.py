"""Store runs of the newest format, once, when it is released.

PYTHONPATH=tests:tests/recipes python tests/formats/make_fixture.py tests/fixtures/format-N.tar.xz
"""

import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import commit_all, git, train
from scripted import END, scripted_model, write_rows
from unfinished import cut

from rshd.receipts.run import Run

REWARDS = """def score(data_source, solution_str, ground_truth, extra_info=None):
    return float(ground_truth in solution_str)


def brief(completions, **kwargs):
    return [None if "Hmm" in one[0]["content"] else 1 / (1 + len(one[0]["content"])) for one in completions]


def leaks(note, answer):
    return answer in note and "it has the answer"
"""
ANSWERS = ["\\boxed{7}", "\\boxed{8}", "Answer: B"]
SAYS = {"\n": ["Hmm. ", *ANSWERS], "Hmm. ": ["<note>Recount.</note>", *ANSWERS], "<note>Recount.</note>": [END]}
SMALL = (
    "model.name=model", "data.train=train.jsonl", "data.eval=test.jsonl", "model.lora_rank=2", "problems_per_step=2",
    "method.group_size=4", "sampling.max_tokens=6", "sampling.note_tokens=6", "optimizer.learning_rate=1e-2",
    "checkpoint_every=2",
)  # fmt: skip
RUNS = {
    "math": ("grader=math",),
    "exact": ("grader=exact", "model.tuning=full", "model.precision=float32", "method.arm=shuffled"),
    "choice": ("data.train=choice.jsonl", "data.eval=null", "optimizer.name=sgd", "method.arm=placebo"),
    "function": ("grader=rewards.py:score", "grading.screen=rewards.py:leaks"),
    "list": (
        "grader=[math, {name: 'rewards.py:brief', weight: 0.5}]", "grading.pass_by=math", "method.beta=0.1",
        "method.loss_type=dapo", "method.scale_rewards=batch", "optimizer.schedule=cosine",
    ),
    "child": ("grader=math", "parent=math", "continue=true", "sampling.temperature=3"),
    "pilot": ("data.eval=null", "pilot.training_steps=100"),
}  # fmt: skip


def make():
    scripted_model(Path("model"), SAYS)
    sums = [{"problem": f"What is {n} + {7 - n}?", "answer": "7"} for n in range(6)]
    write_rows(Path("train.jsonl"), *sums[:4])
    write_rows(Path("test.jsonl"), *sums[4:])
    write_rows(Path("choice.jsonl"), *(one | {"options": ["6", "7", "8"], "answer": "B"} for one in sums))
    Path("rewards.py").write_text(REWARDS)
    git(".", "init", "-q")
    commit_all(".")
    for name, changes in RUNS.items():
        train(Path(name), *SMALL, *changes, preset="smol")
    cut(train(Path("diagnostic"), "seeds=42,43", "steps=2"), Path("unfinished"), "seed-43/step-0002/note-1")
    for name in (*RUNS, "diagnostic"):
        print(f'"{name}": "{Run(name).seal.content_sha256}",')


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return None if member.name.endswith("/.git") else member


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    with (
        tarfile.open(out, "x:xz", preset=9) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        make()
        archive.add(".", out.name.removesuffix(".tar.xz"), filter=anonymous)
