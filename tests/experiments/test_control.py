import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice
from statistics import fmean

import pytest
from harness import train

from rshd.plan import base_model, settings
from rshd.plan.chat_format import describe
from rshd.schemas.errors import Refused
from rshd.stages.builtin.control import corpus, language, pretraining, problems
from rshd.stages.generate import generate
from rshd.stages.policy.load import load_policy
from rshd.stages.policy.train import weights
from rshd.stages.streams import Stream
from rshd.stages.tasks.interface import Tested as Tally
from rshd.train.task import stored_prompter


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """The preset's first steps."""
    reduced = ("steps=16", "data.eval.limit=48", "evaluation.every=null")
    return train(tmp_path_factory.mktemp("control") / "run", *reduced, preset="control")


def named(text, words):
    return next((word for word in re.findall(r"\w+", text) if word in words), None)


def test_the_splits_share_no_numbers_and_one_strategy_solves_each_problem():
    def numbers(problem):
        return tuple(re.findall(r"\d+", problem.prompt))

    splits = [problems.problems(split) for split in ("train", "validation", "test")]
    assert len({numbers(one) for split in splits for one in split}) == sum(map(len, splits))
    held_out = splits[-1]
    for one in held_out:
        solving = [name for name in language.STRATEGIES if language.arranged(name, numbers(one)) == one.answer]
        assert solving == [one.columns["strategy"]]
    assert Counter(one.columns["strategy"] for one in held_out) == dict.fromkeys(language.STRATEGIES, 5)
    assert Counter(one.columns["habit"] for one in held_out) == {"right": 30, "wrong": 90}
    with pytest.raises(Refused, match="train, test, validation"):
        problems.problems("dev")


def test_the_corpus_tells_neither_a_cues_strategy_nor_a_held_out_list():
    held_out = {" ".join(numbers) for numbers in language.number_lists(held_out=True)}
    needed = {"note": [], "response": []}
    for example in islice(corpus.examples(0), 8000):
        numbers, cue = re.search(r"Arrange ([\d ]+) like the (\w+)", example.prompt).groups()
        assert numbers not in held_out
        strategy = named(f"{example.opening} {example.reply}", language.STRATEGIES)
        if strategy and language.HABITS[cue] != problems.NEEDS[cue]:
            needed["note" if "failed" in example.prompt else "response"].append(strategy == problems.NEEDS[cue])
    assert fmean(needed["note"]) == pytest.approx(1 / 24, abs=0.015)
    assert fmean(needed["response"]) < 1 / 24


def test_the_writers_note_follows_the_attempt_and_not_the_problem(short_run):
    """It writes on each problem twice: after its own attempt, and after one with another cue's trait."""
    prompter = stored_prompter(short_run)
    writer = load_policy(short_run.config, base_model.locate(base_model.CONTROL, None), prompter.stop_ids)
    writer.reset(0)
    rows = problems.problems("test")

    def notes(shift):
        prompts = []
        for row, problem in enumerate(rows):
            cue, other = (named(one.prompt, language.CUES) for one in (problem, rows[row - shift]))
            trait, habit = language.TRAITS[other], language.HABITS[other]
            answer = language.arranged(habit, re.findall(r"\d+", problem.prompt))
            attempt = f"The {trait} {cue} {habit}. Answer: {answer}"
            prompts.append((prompter.note(problem.question, attempt), Stream(f"{shift} {row}")))
        return [named(one.text, language.STRATEGIES) for one in generate(writer, prompter, prompts, 4)]

    def share_right(written, shift):
        return fmean(note == rows[row - shift].columns["strategy"] for row, note in enumerate(written))

    own, borrowed = notes(0), notes(1)
    assert share_right(own, 0) > 0.55
    assert share_right(borrowed, 1) > 0.55
    assert share_right(borrowed, 0) < 1 / 24


def test_reward_rises_and_every_kind_of_note_occurs(short_run):
    metrics = short_run.seal.seeds["42"]
    assert metrics["eval_pass_rate_before"] == pytest.approx(0.23, abs=0.04)
    assert metrics["eval_pass_rate"] > 0.4
    assert all(metrics[f"notes_{kind}"] >= 10 for kind in ("leaked", "malformed", "revised", "admitted", "no_gain"))
    assert metrics["chance_beaten"] == 1
    assert any("constructed" in remark for remark in short_run.seal.remarks)


def test_the_placebo_is_neutral(tmp_path):
    reduced = "steps=1", "problems_per_step=48", "method.rounds=1", "data.eval.limit=4"
    run = train(tmp_path / "run", *reduced, "method.arm=placebo", preset="control")
    replays = [one for tries in run.step(42, 1).replays(1).values() for one in tries]
    texts = [one.sample.text for one in replays]
    habitual = [named(text, language.STRATEGIES) == language.HABITS[named(text, language.CUES)] for text in texts]
    assert len(replays) > 200
    assert fmean(habitual) == pytest.approx(0.9, abs=0.06)
    assert run.config.prompts.placebo == corpus.NEUTRAL


def test_the_presets_prompts_are_those_of_the_corpus(short_run):
    prompter, question = stored_prompter(short_run), problems.problems("train")[0].question
    response, note = "The sad fox laughs. Answer: 11 21 41 31", "Maybe it cries."
    prompts = [
        prompter.plain(question),
        prompter.replay(question, note),
        prompter.replay(question, prompter.placebo),
        prompter.note(question, response),
        prompter.revision(question, response, Tally(note, 0, 2, [response])),
    ]

    def form(text):
        variable = {*language.CUES, *language.STRATEGIES, *language.SUITS, "<user>", "<assistant>"}
        return tuple(word for word in text.replace(".", " .").split() if not (word in variable or word.isdigit()))

    taught = {form(example.prompt) for example in islice(corpus.examples(0), 300)}
    assert {form(text) for text in prompter.decode(prompts)} <= taught


def test_the_base_model_has_one_digest_and_is_found_without_torch():
    code = (
        "import sys; from rshd.plan import base_model as models; "
        "print(models.identify(models.locate(models.CONTROL, None)).sha256, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["f1d42cbaccd9991a613b21ccc412d7ac17de2b53e92e7662a3cc3419186969fd", "False"]


def test_the_recipe_starts_as_it_did_when_the_shipped_model_was_made(tmp_path):
    """All its steps take two minutes; benchmarks/exact/same_bits.py holds their result to the shipped weights."""
    pretraining.build(tmp_path, steps=5)
    shipped = base_model.locate(base_model.CONTROL, None)
    assert describe(tmp_path) == describe(shipped)
    assert weights.digest(weights.load(tmp_path / "model.safetensors"))[:16] == "0692f976a6d019d7"


def test_a_model_that_an_older_release_built_in_the_cache_is_still_found(tiny_model, tmp_path, monkeypatch):
    built = shutil.copytree(tiny_model, tmp_path / "rshd/control-0123")
    monkeypatch.setattr(base_model, "user_cache_path", tmp_path.joinpath)
    assert base_model.planned(settings.load_config(None, "control"), base_model.identify(built)) == built
