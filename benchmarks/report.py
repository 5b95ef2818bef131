"""Time `rshd report`, and its page in headless Chromium.

    python benchmarks/report.py RUN...          on these runs
    python benchmarks/report.py --stage DIR     on a made-up run of the paper's size, written there if absent

The made-up run takes about 1 GB. Its responses are stretches of Python's manual and its grades and lifts are
random, so it passes the `files` audit and no other.
"""

import argparse
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from tokenizers import ByteLevelBPETokenizer

from rshd.metrics.stages import Context, measure
from rshd.metrics.totals import run_metrics, spreads
from rshd.receipts import codec, digests, layout, store
from rshd.receipts.machine import without_model
from rshd.schemas import records, rules, statements
from rshd.schemas.config import Config
from rshd.schemas.problem import Problem
from rshd.schemas.slots import Stage, run_slots
from rshd.schemas.step import Step
from rshd.stages.admit import admit
from rshd.stages.rollout import draw
from rshd.stages.update import picks
from rshd.train.task import stored_problems

STEPS, PROBLEMS, RESPONSE_TOKENS, NOTE_TOKENS = 150, 14, (1500, 3000), (60, 100)
DIGEST = "0" * 64


class Inventor:
    def __init__(self) -> None:
        manual = " ".join(" ".join(topics.values()).split())
        self.tokenizer = ByteLevelBPETokenizer()
        self.tokenizer.train_from_iterator([manual], vocab_size=2000, show_progress=False)
        encoding = self.tokenizer.encode(manual)
        self.ids, self.starts, self.manual = tuple(encoding.ids), [one for one, _ in encoding.offsets], manual
        self.random, self.noise = random.Random(0), np.random.default_rng(0)

    def sample(self, lengths):
        length = self.random.randint(*lengths)
        start = self.random.randrange(len(self.ids) - length - 1)
        text = self.manual[self.starts[start] : self.starts[start + length]]
        ids = self.ids[start : start + length]
        return records.Sample(prompt_ids=(), ids=ids, logprobs=(-1.0,) * length, finish="stop", text=text)

    def response(self, pass_rate):
        grade = records.Grade(mark="pass" if self.random.random() < pass_rate else "fail")
        return {"sample": self.sample(RESPONSE_TOKENS), "grade": grade}

    def target(self, round_, replay):
        teacher = self.noise.normal(-1, 0.3, len(replay.sample.ids)).tolist()
        place = {"position": replay.position, "index": replay.index, "replay": replay.replay}
        return records.Target(**place, round=round_, teacher=teacher, student=replay.sample.logprobs)

    def records(self, slot, step, config):
        def at(one):
            return {"position": one.position, "index": one.index}

        match slot.stage:
            case Stage.PROBE:
                return []
            case Stage.ROLLOUT:
                return [
                    records.Rollout(
                        position=place, index=index, problem=row, weights_sha256=DIGEST, **self.response(0.5)
                    )
                    for place, row in enumerate(draw(slot.seed, slot.step, PROBLEMS, 2000))
                    for index in range(8)
                ]
            case Stage.NOTE:
                if slot.round == 1:
                    due = [one for one in step.rollouts if not one.grade.passed]
                else:
                    due = [one for one in step.decisions(1) if one.picked is None]
                drafts = [(one, self.sample(NOTE_TOKENS)) for one in due]
                return [
                    records.Note(**at(one), origin="fresh", sample=note, text=note.text, finish="stop")
                    for one, note in drafts
                ]
            case Stage.SCREEN:
                leak, clean = {"verdict": "leaked", "span": (10, 20)}, {"verdict": "clean"}
                notes = step.notes(slot.round)
                return [
                    records.Screening(**at(one), **(leak if self.random.random() < 1 / 9 else clean)) for one in notes
                ]
            case Stage.REPLAY:
                clean = [one for one in step.screenings(slot.round) if one.verdict == "clean"]
                return [records.Replay(**at(one), replay=k, **self.response(0.35)) for one in clean for k in range(2)]
            case Stage.ADMIT:
                return admit(slot, step, config.method.arm)
        zeros = dict.fromkeys(
            ("loss_grpo", "loss_aux", "loss", "gradient_norm", "step_l2", "delta_l2", "teacher_gradients"), 0
        )
        targets = [self.target(*pick) for pick in picks(step, config.method)]
        return [records.Update(scored=(), targets=targets, weights_before=DIGEST, weights_after=DIGEST, **zeros)]


def stage(folder):
    inventor = Inventor()
    config = Config(steps=STEPS, problems_per_step=PROBLEMS, model={"name": "made-up"}, data={"train": "made-up"})
    problems = [Problem(prompt=inventor.sample(NOTE_TOKENS).text, answer="1") for _ in range(2000)]
    numeric = without_model(config)
    plan = statements.Plan(
        rules=rules.CURRENT,
        id="made-up", key=None, time=store.now(), commit=None, source_sha256=digests.of_files({}), config=config,
        source=statements.Source(version="0", tracked={}, differences=("no source, being made up",)),
        data={"train": statements.DataOrigin(sha256=None, layout="", problems=len(problems), grader="exact")},
        model=statements.Model(sha256=DIGEST, revision=None), parent=None, matched=None, environment=numeric,
    )  # fmt: skip
    chat = statements.ChatFormat(template=None, special_tokens={}, stop_ids=(), context=8192)
    files = {
        layout.problems("train"): codec.encode_lines(problems)[0],
        layout.TOKENIZER: inventor.tokenizer.to_str().encode(),
        layout.CHAT: codec.encode(chat),
    }
    run = store.create(folder, plan, files)
    context, step = Context(config, stored_problems(run), lambda seed: ()), Step()
    with store.writing(run) as writer:
        for slot in run_slots(config):
            made = step.records[slot.stage, slot.round] = inventor.records(slot, step, config)
            kept = slot.stage is Stage.UPDATE and config.keeps_checkpoint(slot.step)
            writer.write(
                slot, made, measure(slot, step, context) if slot.step else {}, numeric, 0, b"" if kept else None
            )
        seeds = run_metrics(run)
        writer.seal(seeds, spreads(seeds), ["This run is made up, to time the report."])


def view(report, picture):
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(offline=True)
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector(".note")
        figures = {"notes": page.text_content("#notes h2"), "open_s": round(time.perf_counter() - started, 2)}
        if picture:
            bottom = page.locator("figure").first.evaluate("(one) => one.getBoundingClientRect().bottom")
            area = {"x": 60, "y": 10, "width": 1160, "height": bottom}
            shot = Image.open(io.BytesIO(page.screenshot(clip=area, full_page=True)))
            shot.quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)
        page.select_option("#outcome", label="admitted")
        return figures | page.evaluate("""async () => {
            const timed = async (action) => {
                const start = performance.now();
                await action();
                await new Promise(requestAnimationFrame);
                document.body.offsetHeight;
                return Math.round(performance.now() - start);
            };
            const search = Object.assign(document.getElementById("search"), {value: "e"});
            const search_ms = await timed(() => search.dispatchEvent(new Event("input", {bubbles: true})));
            const note_ms = await timed(async () => {
                document.querySelector(".note").open = true;
                while (!document.querySelector(".token")) await new Promise((done) => setTimeout(done));
            });
            return {search_ms, note_ms};
        }""")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--stage", type=Path)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--picture", type=Path, help="Also save the top of the page as a PNG.")
    parser.add_argument("--audit", type=Path, action="append", default=[])
    options = parser.parse_args()
    if options.stage and not options.stage.exists():
        stage(options.stage)
    with tempfile.TemporaryDirectory() as scratch:
        out, started = Path(scratch, "report.html"), time.perf_counter()
        arguments = [*(options.runs or [options.stage]), "--out", out, *["--full"] * options.full]
        arguments += [f"--audit={file}" for file in options.audit]
        child = subprocess.Popen([sys.executable, "-m", "rshd", "report", *arguments], stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("rshd report failed")
        figures = {
            "build_s": round(time.perf_counter() - started, 1),
            "build_cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
            "peak_mb": usage.ru_maxrss // 1000,
            "file_mb": round(out.stat().st_size / 1e6, 1),
        }
        print(json.dumps(figures | view(out, options.picture)))


if __name__ == "__main__":
    main()
