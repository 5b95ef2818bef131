"""What each versioned rule does on fixed inputs, as plain values.

Changing these inputs changes a pin without a new version, so do it in a commit that changes no rule.
"""

import hashlib
import json
import sys
from itertools import product
from pathlib import Path

from harness import ROOT, train
from released import CONTENT

from rshd.metrics.remarks import remarks
from rshd.metrics.stages import Context, measure
from rshd.metrics.totals import run_metrics, spreads
from rshd.plan import data_sets, settings
from rshd.plan.chat_format import describe
from rshd.receipts.run import Run
from rshd.schemas.config import Arm
from rshd.schemas.data import DataSource
from rshd.schemas.problem import Message, Problem, Question
from rshd.schemas.records import Finish, Sample
from rshd.schemas.slots import Stage
from rshd.stages.note import note_in, write_notes
from rshd.stages.policy.interface import Completion
from rshd.stages.rollout import draw
from rshd.stages.screen import screen
from rshd.stages.tasks.graders.grader import resolve
from rshd.stages.tasks.interface import Task, Tested
from rshd.stages.tasks.leaks.find import find_leak
from rshd.train.task import judging, stored_problems, stored_prompter

ANSWERS = ["7", "1,000", "0.5", "\\frac12", "-3", "25\\%", "5 cm", "2\\sqrt5", "x^2+1", "(1, 2)", "3, 5", "Paris", "5"]
SAID = [*ANSWERS, "7.0", "1000", "1/2", "\\sqrt{20}", "5 dozen", "3 sevenths", "101_2", "７", "seven", "5, 3", "paris."]
FRAMES = [
    "{}",
    "\\boxed{{{}}}",
    "#### {}",
    "The answer is {}. Check: 2",
    "So {} =",
    "{}=\n",
    "<think>{}",
    "<answer>{}</answer>",
]
CHOICES = [
    "B",
    "(B)",
    "b.",
    "Answer: B",
    "A. no B. yes",
    "B or C",
    "green",
    "The answer is C, not B",
    "\\boxed{B} A",
    "A cat",
]
FUNCTIONS = """
def verl(data_source, solution_str, ground_truth, extra_info=None):
    return len(repr((data_source, solution_str, ground_truth, extra_info)))

def trl(prompts, completions, **columns):
    return [len(repr((prompts, one, sorted(columns)))) for one in completions]
"""
TABLES = {
    "plain.csv": 'question,answer,level\n"What is 2, plus 2?",4,1\nHalf of one?,0.50,2\n',
    "worked.jsonl": '{"question": "One and one?", "answer": "1 + 1 = 2\\n#### 2"}\n',
    "boxed.json": '[{"problem": "Half?", "solution": "It is \\\\boxed{1/2}.", "type": "a"}]',
    "choice.jsonl": '{"question": "Grass?", "options": ["red", "green"], "answer": "B"}\n',
    "chat.jsonl": '{"prompt": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Two?"}], '
    '"reward_model": {"ground_truth": "2"}, "data_source": "toy"}\n',
}


def _runs(stored):
    return [Run(stored / name) for name in CONTENT]


def _slots(run, *stages):
    return [(slot, run.step(slot.seed, slot.step)) for slot in run.slots() if slot.stage in stages or not stages]


def data(stored, scratch):
    config = settings.load_config(None, "smol")
    for name, text in TABLES.items():
        (scratch / name).write_text(text)
    for path, name in product([*(scratch / one for one in TABLES), "builtin:arithmetic", "builtin:control"], "te"):
        found, _ = data_sets.load_set(config, "train" if name == "t" else "eval-test", DataSource(path=str(path)))
        yield [one.model_dump() for one in found]
    yield [one.model_dump() for one in data_sets.load_sets(settings.load_config())[0]["train"]]


def graders(stored, scratch):
    def samples(texts):
        return [Sample(prompt_ids=(), ids=(5, 6), logprobs=(), finish=Finish.STOP, text=text) for text in texts]

    (scratch / "rewards.py").write_text(FUNCTIONS)
    responses = samples(frame.format(said) for frame, said in product(FRAMES, SAID))
    open_ended = [(Problem(prompt="?", answer=answer, columns={"level": 1}), responses) for answer in ANSWERS]
    lettered = [(Problem(prompt="?", answer="B", options=("red", "green", "blue")), samples(CHOICES))]
    few = [(open_ended[0][0], responses[::23])]
    asked = {"math": open_ended, "exact": open_ended, "choice": lettered}
    asked |= {f"{scratch / 'rewards.py'}:{name}": few for name in ("verl", "trl")}
    with judging(settings.load_config(None, "smol", ["grading.timeout=60"]), {one: one for one in asked}) as judge:
        for name, groups in asked.items():
            yield [[grade.model_dump() for grade in group] for group in judge.grade(name, groups)]
    yield [resolve("auto", [problem]) for problem, _ in open_ended + lettered]
    with judging(settings.load_config(), {}) as judge:
        for _, step in _slots(Run(stored / "diagnostic"), Stage.ROLLOUT):
            yield [one.mark for one in judge.grade("", [(open_ended[0][0], [r.sample for r in step.rollouts])])[0]]


def screen_rule(stored, scratch):
    for name in ("screen_fresh", "screen_second", "screen_smollm2"):
        for row in map(json.loads, (ROOT / f"benchmarks/cases/{name}.jsonl").read_text().splitlines()):
            leak = find_leak(Problem(prompt=row["problem"], answer=row["answer"]), row["note"])
            yield leak and (leak.start, leak.end)
    for run in (Run(stored / "diagnostic"), Run(stored / "graded/math")):
        with judging(run.config, {}) as judge:
            task = Task(None, judge, stored_problems(run))
            for slot, step in _slots(run, Stage.SCREEN):
                yield [(one.verdict, one.span) for one in screen(slot, step, task, run.config)]


class _Echo:
    def sample(self, requests):
        return [Completion(one.prompt[-9:], (0.0,) * len(one.prompt[-9:]), Finish.LENGTH) for one in requests]


def prompts(stored, scratch):
    yield [draw(seed, step, 4, 7) for seed, step in product((1, 42), (1, 2, 5))]
    yield describe(stored / "graded/model")[1].model_dump()
    prompter = stored_prompter(Run(stored / "graded/math"))
    turns = tuple(Message(role=role, content="Hi") for role in ("system", "user", "assistant"))
    for question in (Question(prompt=" 1 + 1? <|im_end|>"), Question(prompt="é", context=turns)):
        yield prompter.plain(question), prompter.note(question, "<think>a</think> b"), prompter.replay(question, "c")
        yield prompter.revision(question, "d", Tested("e", 0, 2, ["f" * 700, "g", "h", "i"]))
    yield prompter.decode([(5, 257, 200, 258), (258, 5), ()])
    for run in (Run(stored / "diagnostic"), Run(stored / "graded/math")):
        task = Task(stored_prompter(run), None, stored_problems(run))
        for (slot, step), arm in product(_slots(run, Stage.NOTE), (Arm.RSHD, Arm.SHUFFLED, Arm.PLACEBO)):
            config = run.config.model_copy(update={"method": run.config.method.model_copy(update={"arm": arm})})
            notes = write_notes(slot, step, task, _Echo(), config)
            yield [(one.place, one.origin, one.text, one.sample and one.sample.prompt_ids) for one in notes]
    for text, finish in product(
        ("a", "a <note>b", "<note>a</note> <note> b </note> c", "<think><note>a</note>"), Finish
    ):
        yield note_in(Sample(prompt_ids=(), ids=(), logprobs=(), finish=finish, text=text))


def metrics(stored, scratch):
    for run in _runs(stored):
        context = Context(run.config, stored_problems(run), lambda seed, run=run: run.step(seed, 0).evaluations)
        yield [measure(slot, step, context) for slot, step in _slots(run)]
        seeds = run_metrics(run)
        yield seeds, {name: dict(one) for name, one in spreads(seeds).items()}, remarks(run.plan, seeds)
    # Every remark that those runs do not call for.
    troubled = {"42": dict.fromkeys(seeds["42"], 3)}
    dirty = run.plan.source.model_copy(update={"differences": ("a reason",)})
    for commit in (None, run.plan.commit):
        changes = {"commit": commit, "source": dirty, "config": settings.load_config(None, "control")}
        yield remarks(run.plan.model_copy(update=changes), troubled)


def architecture_digests(scratch):
    """transformers' own code joins our operators, so a new version of it could change their order."""
    import plain_policy
    import torch
    from plain_policy import mixed_requests, pairs_of
    from tiny_models import SHAPES, build_model

    from rshd.stages.policy.arithmetic.noise import initial_uniform
    from rshd.stages.policy.load import load_policy

    for name in SHAPES:
        folder = build_model(scratch / name, name)
        policy, requests = (
            load_policy(plain_policy.settings(folder, "full", "bfloat16"), folder, ()),
            mixed_requests(max_tokens=8),
        )
        # The folder's own weights come from torch's generator and kernels, which differ between machines.
        for key, parameter in policy.parameters.items():
            parameter.data.copy_(initial_uniform(0, key, parameter.shape) - 0.5)
        completions = policy.sample(requests)
        for part in policy.score(pairs_of(requests, completions)):
            torch.cat(list(part.values())).sum().backward()
        sums = [policy.gradient.value(one).cpu().numpy().tobytes() for _, one in sorted(policy.parameters.items())]
        yield [one.logprobs for one in completions], hashlib.sha256(b"".join(sums)).hexdigest()


def arithmetic(stored, scratch):
    """Whole runs, so a change to a grader or the screen may show here too. If that is all, pin this anew."""
    graded = stored / "graded"
    text = (
        f"model.name={graded / 'model'}", f"data.train={graded / 'train.jsonl'}",
        f"grader={graded / 'reward.py'}:score",
        "data.eval=null", "problems_per_step=2", "method.group_size=4", "method.rounds=1", "sampling.max_tokens=8",
        "sampling.note_tokens=10", "optimizer.weight_decay=0.1",
        f"prompts.note={Run(graded / 'math').config.prompts.note}",
    )  # fmt: skip
    for number, changes in enumerate([(), ("model.precision=float32", "model.tuning=full", "optimizer.name=sgd")]):
        run = train(scratch / f"run-{number}", *text, *changes, preset="smol")
        assert run.seal.seeds["42"]["updates_unmoved"] == 0
        yield run.step(42, 2).update.weights_after
    yield train(scratch / "diagnostic", "seeds=1").step(1, 3).update.weights_after
    yield from architecture_digests(scratch)


BEHAVIOUR = {
    "arithmetic": arithmetic,
    "data": data,
    "graders": graders,
    "screen": screen_rule,
    "prompts": prompts,
    "metrics": metrics,
}


def digest(rule, stored, scratch):
    return hashlib.sha256(json.dumps(list(BEHAVIOUR[rule](stored, scratch)), sort_keys=True).encode()).hexdigest()[:16]


if __name__ == "__main__":
    print(digest(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
