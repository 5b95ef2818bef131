"""Honest runs to audit and to forge, and the means to make many of them quickly."""

import contextlib
import subprocess
from unittest import mock

import torch
from harness import train, write_problems
from safetensors.torch import load_file, save_file
from tiny_models import END, build_model
from tokenizers import Tokenizer

from rshd.stages.tasks.workers.pool import Workers

GRADER = """\
import zlib


def score(data_source, solution_str, ground_truth, extra_info=None):
    return float(zlib.crc32(solution_str.encode()) % 3 == 1)
"""


def counting_model(folder):
    """A tiny Llama that mostly writes digits and spaces, so that some of its notes leak."""
    build_model(folder)
    tokenizer, tensors = Tokenizer.from_file(str(folder / "tokenizer.json")), load_file(folder / "model.safetensors")
    head = tensors["lm_head.weight"]
    head[END] *= 1.5
    for text, extra in (("34567", 1.0), (" ", 1.15)):
        ids = tokenizer.encode(text).ids
        head[ids] = head[ids] + extra * head[END]
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


class Text:
    """A model, data and a grader that passes a third of any text."""

    def __init__(self, folder):
        self.model = counting_model(folder / "model")
        self.data = (
            write_problems(folder / "train.jsonl", range(5)),
            write_problems(folder / "test.jsonl", range(5, 8)),
        )
        (folder / "reward.py").write_text(GRADER)
        self.grader = f"{folder / 'reward.py'}:score"

    def settings(self, *overrides):
        return (
            f"model.name={self.model}",
            f"data.train={self.data[0]}",
            f"data.eval={self.data[1]}",
            f"grader={self.grader}",
            "model.lora_rank=4",
            "problems_per_step=5",
            "method.group_size=4",
            "sampling.temperature=1.0",
            "sampling.max_tokens=10",
            "sampling.note_tokens=10",
            "optimizer.learning_rate=3e-3",
            "prompts.note={{ problem }} {{ response }} Note:",
            "prompts.revision={{ problem }} {{ note }} {{ passes }} {{ excerpts | join(' ') }} Better:",
            "prompts.replay={{ problem }} {{ note }}",
            *overrides,
        )

    def train(self, out, *overrides):
        return train(out, *self.settings(*overrides), preset="smol")


def make_keys(folder):
    """With the manual's two lines."""
    private, public = folder / "key.pem", folder / "key.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", private], check=True)
    subprocess.run(["openssl", "pkey", "-in", private, "-pubout", "-out", public], check=True)
    return private, public


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def quickly():
    """Keep worker processes from one run or audit to the next, and do not wait for the disk."""
    with Workers(1) as graders, Workers(1) as sandbox:

        def lend(size=None):
            return contextlib.nullcontext(sandbox if size else graders)

        with (
            mock.patch("rshd.plan.planning.Workers", lend),
            mock.patch("rshd.train.task.Workers", lend),
            mock.patch("rshd.audit.rules.task.Workers", lend),
            mock.patch("os.fsync"),
        ):
            yield
