import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice

import pytest
from harness import train

from rshd.plan import base_model
from rshd.schemas.errors import Refused
from rshd.stages.builtin.control import cache as control
from rshd.stages.builtin.control import corpus, language, problems
from rshd.stages.tasks.interface import Tested as Tally
from rshd.train.task import stored_prompter


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """A cold cache, which is not the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(control, "user_cache_path", lambda name: folder / name)
        yield folder


@pytest.fixture(scope="module")
def short_run(cache, tmp_path_factory):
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


def test_the_placebo_is_neutral(cache, tmp_path):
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


def test_the_build_is_the_same_on_any_number_of_threads_and_leaves_torch_as_it_was(tmp_path, monkeypatch):
    import torch

    from rshd.stages.builtin.control import pretraining

    monkeypatch.setattr(pretraining, "STEPS", 5)
    before, state = torch.get_num_threads(), torch.get_rng_state()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            pretraining.build(tmp_path / str(threads))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert torch.equal(state, torch.get_rng_state())
    assert base_model.identify(tmp_path / "1") == base_model.identify(tmp_path / "3")


def test_a_cached_model_is_found_without_torch(cache, short_run):
    code = (
        "import pathlib, sys; from rshd.stages.builtin.control import cache as control; "
        "control.user_cache_path = pathlib.Path(sys.argv[1]).joinpath; "
        "print(control.base_model(), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, cache], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == f"{control.base_model()} False"


def test_a_broken_off_build_leaves_nothing_and_a_gutted_cache_is_mended(cache, tmp_path, monkeypatch):
    whole = control.base_model()
    monkeypatch.setattr(control, "user_cache_path", lambda name: tmp_path / name)

    def interrupted(folder):
        shutil.copytree(whole, folder)
        raise KeyboardInterrupt

    monkeypatch.setattr("rshd.stages.builtin.control.pretraining.build", interrupted)
    with pytest.raises(KeyboardInterrupt):
        control.base_model()
    assert not list((tmp_path / "rshd").iterdir())

    monkeypatch.setattr("rshd.stages.builtin.control.pretraining.build", lambda folder: shutil.copytree(whole, folder))
    (control.base_model() / "model.safetensors").unlink()
    assert base_model.identify(control.base_model()) == base_model.identify(whole)


def test_a_cache_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(control, "user_cache_path", lambda name: tmp_path / "file" / name)
    with pytest.raises(Refused, match="XDG_CACHE_HOME"):
        control.base_model()
