import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice

import pytest
from harness import train

from rshd.plan import base_model, settings
from rshd.plan.chat_format import describe
from rshd.schemas.errors import Refused
from rshd.stages.builtin.control import corpus, language, pretraining, problems
from rshd.stages.policy.train import weights
from rshd.stages.tasks.interface import Tested as Tally
from rshd.train.task import stored_prompter


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    """The preset's first steps, with more distillation so that they are enough."""
    reduced = ("steps=14", "method.distill_weight=0.2", "data.eval.limit=64", "evaluation.every=null")
    return train(tmp_path_factory.mktemp("control") / "run", *reduced, preset="control")


def test_the_splits_share_no_digits_and_one_strategy_solves_each_problem():
    def digits(problem):
        return tuple(filter(str.isdigit, problem.prompt))

    seen, held_out = problems.problems("train"), problems.problems("test")
    assert not set(map(digits, seen)) & set(map(digits, held_out))
    for one in held_out:
        solving = [name for name in language.STRATEGIES if language.arranged(name, digits(one)) == one.answer]
        assert solving == [one.columns["strategy"]]
    assert set(Counter(one.columns["strategy"] for one in held_out).values()) == {32}
    with pytest.raises(Refused, match="train and test"):
        problems.problems("validation")


def test_the_corpus_tells_neither_a_cues_strategy_nor_a_held_out_list():
    held_out = {one.prompt for one in problems.problems("test")}
    pairs = Counter()
    for example in islice(corpus.examples(0), 6000):
        assert example.prompt[example.prompt.index("Arrange") :][:29] not in held_out
        words = f"{example.opening} {example.reply}".replace(".", " ").replace(",", " ").split()
        cue = next((word for word in words if word in language.CUES), None)
        pairs.update((cue, word) for word in words if word in language.STRATEGIES)
    for cue, needed in problems.NEEDS.items():
        shares = {
            one: pairs[one, needed] / sum(pairs[one, name] for name in language.STRATEGIES) for one in language.CUES
        }
        assert shares[cue] == pytest.approx(sum(shares.values()) / len(shares), abs=0.03)


def test_reward_rises_and_every_kind_of_note_occurs(short_run):
    metrics = short_run.seal.seeds["42"]
    assert metrics["eval_pass_rate_before"] == pytest.approx(0.25, abs=0.02)
    assert metrics["eval_pass_rate"] > 0.4
    assert all(metrics[f"notes_{kind}"] >= 10 for kind in ("leaked", "malformed", "revised", "admitted", "no_gain"))
    assert metrics["chance_beaten"] == 1
    assert any("constructed" in remark for remark in short_run.seal.remarks)


def test_the_placebo_is_neutral(tmp_path):
    run = train(tmp_path / "run", "steps=1", "method.arm=placebo", "data.eval.limit=4", preset="control")
    replays = [one for tries in run.step(42, 1).replays(1).values() for one in tries]
    habitual = [f" {corpus.HABIT}. Answer: " in one.sample.text for one in replays]
    assert len(replays) > 50
    assert sum(habitual) >= 0.97 * len(replays)
    assert run.config.prompts.placebo == corpus.NEUTRAL


def test_the_presets_prompts_are_those_of_the_corpus(short_run):
    prompter, question = stored_prompter(short_run), problems.problems("train")[0].question
    response, note = "The fox copies. Answer: 1 2 3 4", "Maybe the fox swaps."
    prompts = [
        prompter.plain(question),
        prompter.replay(question, note),
        prompter.replay(question, prompter.placebo),
        prompter.note(question, response),
        prompter.revision(question, response, Tally(note, 0, 2, [response])),
    ]

    def form(text):
        variable = {*language.CUES, *language.STRATEGIES, *"0123456789", "<user>", "<assistant>"}
        return tuple(word for word in text.replace(".", " .").split() if word not in variable)

    taught = {form(example.prompt) for example in islice(corpus.examples(0), 300)}
    assert {form(text) for text in prompter.decode(prompts)} <= taught


def test_the_base_model_has_one_digest_and_is_found_without_torch():
    code = (
        "import sys; from rshd.plan import base_model as models; "
        "print(models.identify(models.locate(models.CONTROL, None)).sha256, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["567f200af98102ac19d495222165eb4eef6bfe84697f09477b6882f89d716c6b", "False"]


def test_the_recipe_starts_as_it_did_when_the_shipped_model_was_made(tmp_path):
    """All its steps take a minute; benchmarks/exact/same_bits.py holds their result to the shipped weights."""
    pretraining.build(tmp_path, steps=5)
    shipped = base_model.locate(base_model.CONTROL, None)
    assert describe(tmp_path) == describe(shipped)
    assert weights.digest(weights.load(tmp_path / "model.safetensors"))[:16] == "c3f2f47a545e8b12"


def test_a_model_that_an_older_release_built_in_the_cache_is_still_found(tiny_model, tmp_path, monkeypatch):
    built = shutil.copytree(tiny_model, tmp_path / "rshd/control-0123")
    monkeypatch.setattr(base_model, "user_cache_path", tmp_path.joinpath)
    assert base_model.planned(settings.load_config(None, "control"), base_model.identify(built)) == built
