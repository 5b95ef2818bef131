"""Time and memory of `files` and `rules` on a synthetic record of the paper's size.

python benchmarks/audit/paper_sized.py make RUN [DATA]
python benchmarks/audit/paper_sized.py time RUN

The real runner, tokenizer, grader and screen make the record. Only the model is stood in for: a response is a
stretch of the data's own text that ends in a boxed answer. So the record passes `rules`, and no deeper level.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import torch
from tokenizers import Tokenizer

from rshd.plan import planning, settings
from rshd.receipts import layout
from rshd.receipts.machine import without_model
from rshd.receipts.run import Run
from rshd.schemas.records import Finish
from rshd.stages.policy.interface import Completion
from rshd.stages.policy.train import weights
from rshd.stages.policy.train.batch import Score
from rshd.stages.policy.train.objective import distillation_terms, grpo_terms
from rshd.stages.policy.train.trainer import Movement
from rshd.stages.update import update
from rshd.train import runner
from rshd.train.task import stored_prompter

RESPONSE_TOKENS, NOTE_TOKENS, PASS_RATE = (750, 3000), (25, 70), 0.6


class StandIn:
    """Weight history and trainer in one."""

    def __init__(self, run, *_):
        self._run, self._steps = run, 0
        self._tokenizer = Tokenizer.from_buffer(run.input(layout.TOKENIZER))
        self._problems = run.problems("train")
        prompter = stored_prompter(run)
        self._stop = prompter.stop_ids[0]
        texts = [f"{one.prompt} {one.columns.get('solution', '')}" for one in self._problems[:500]]
        self._filler = tuple(self._encode("\n\n".join(texts).replace("\\boxed", "")))
        self._logprobs = tuple(float(one) for one in -torch.rand(4096))
        # By a prompt's tokens after the chat template's opening, which a replay's prompt shares.
        prompts = [prompter.plain(one.question) for one in self._problems]
        self._start = next(at for at, ids in enumerate(zip(*prompts, strict=False)) if len(set(ids)) > 1)
        self._answers = {self._key(ids): one.answer for ids, one in zip(prompts, self._problems, strict=True)}

    def _key(self, prompt):
        return prompt[self._start : self._start + 16]

    def _encode(self, text):
        return self._tokenizer.encode(text).ids

    def _complete(self, request):
        chance, note = random.Random(request.key), request.max_tokens == self._run.config.sampling.note_tokens
        length = chance.randrange(*(NOTE_TOKENS if note else RESPONSE_TOKENS))
        start = chance.randrange(len(self._filler) - length)
        right = self._answers.get(self._key(request.prompt)) if chance.random() < PASS_RATE else None
        ending = "" if note else f"\n\nThe answer is $\\boxed{{{right or chance.choice(self._problems).answer}}}$."
        ids = (*self._filler[start : start + length], *self._encode(ending)[:70], self._stop)
        return Completion(ids, self._logprobs[: len(ids)], Finish.STOP)

    def sample(self, requests):
        return list(map(self._complete, requests))

    def backward(self, batch):
        def score(logprobs, terms_of):
            return Score(logprobs, tuple(terms_of(torch.tensor(logprobs, dtype=torch.float64)).tolist()))

        tokens = sum(len(one.teacher) for one in batch.distilled)
        scores = [
            score(self._logprobs[: len(one.pair.response)], partial(grpo_terms, item=one, beta=0.0))
            for one in batch.rewarded
        ]
        for one in batch.distilled:
            teacher = torch.tensor(one.teacher, dtype=torch.float64)
            terms_of = partial(distillation_terms, teacher, clip=batch.clip, tokens=tokens)
            scores.append(score(self._logprobs[1 : len(teacher) + 1], terms_of))
        return dict(enumerate(scores))

    def reference(self, pairs):
        raise NotImplementedError("the paper has no KL term")

    def step(self, rate_share):
        self._steps += 1
        return Movement(1.0, 1.0)

    def digest(self):
        return f"{self._steps:064x}"

    def distance_from_start(self):
        return 1.0

    def save(self, path):
        weights.save({"steps": torch.tensor(self._steps)}, path)

    def environment(self):
        return without_model(self._run.config)

    def after(self, seed, step):
        return self

    def learn(self, slot, step):
        return update(slot, step, self, self._run.config)


def make(folder, data="builtin:arithmetic"):
    changes = ["device=cpu", "model.name=HuggingFaceTB/SmolLM2-135M-Instruct", f"data.train={data}"]
    run = planning.start(settings.load_config(None, "paper", [*changes, "data.eval=null", "evaluation={}"]), folder)
    with mock.patch.object(runner, "WeightHistory", StandIn):
        runner.advance(run, runner.RunOptions())
    runner.seal(run)


def clocks():
    """Wall-clock seconds, and the CPU seconds of finished children, which a busy machine changes far less."""
    times = os.times()
    return np.array([time.perf_counter(), times.children_user + times.children_system])


def shown(seconds):
    return f"{seconds[0]:.1f} s ({seconds[1]:.1f} s of CPU)"


def measured(*command):
    """Seconds, and the peak of the resident megabytes of the process and its children together."""
    started, peak = clocks(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
                process.wait(0.1)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    return clocks() - started, peak / 1e6, process.returncode


def quickest(*command):
    def once():
        started = clocks()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return clocks() - started

    return np.min([once() for _ in range(3)], axis=0)


def report(folder):
    (metrics,) = Run(folder).seal.seeds.values()
    files = [path for path in folder.rglob("*") if path.is_file()]
    sequences = metrics["rollouts"] + metrics["notes_written"] + metrics["replays"]
    size = sum(path.stat().st_size for path in files) / 1e6
    print(f"{sequences} sequences, {metrics['tokens_training']:,} tokens, {len(files)} files, {size:.0f} MB")
    audit = [sys.executable, "-m", "rshd", "audit"]
    hashing, first = quickest("sha256sum", *files), quickest(*audit, folder, "--level", "files")
    print(f"sha256sum {shown(hashing)}; files {shown(first)}; ratios {(first / hashing).round(2)}", flush=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        late = shutil.ignore_patterns(*(f"step-{number:04d}" for number in range(16, 151)))
        part = shutil.copytree(folder, Path(scratch, "run"), copy_function=os.link, ignore=late)
        (part / layout.SEAL).unlink()
        for name, path in (("its first 15 steps", part), ("all 150 steps", folder)):
            seconds, megabytes, code = measured(*audit, path)
            print(f"rules, {name}: {shown(seconds)}, {megabytes:.0f} MB, exit {code}", flush=True)


if __name__ == "__main__":
    {"make": make, "time": report}[sys.argv[1]](Path(sys.argv[2]).resolve(), *sys.argv[3:])
