"""A prompt reaches the model as its author wrote it, or is refused."""

import pytest
from harness import cli
from scripted import scripted_model
from tiny_models import CHAT_TEMPLATE
from transformers import AutoTokenizer

from rshd.plan import planning, settings
from rshd.plan.chat_format import describe
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Question
from rshd.stages.tasks.chat import Chat
from rshd.stages.tasks.prompts import TextPrompter

USER = "<|im_start|>user\nSum?<|im_end|>\n<|im_start|>assistant\n"
SYSTEM = "<|im_start|>system\nBe brief.<|im_end|>\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("model"), {"<think>": ["a"]})


def prompter_of(model, *overrides, **changes):
    config = settings.load_config(None, "smol", overrides)
    tokenizer, chat_format = describe(model, config.sampling.stop_ids)
    return TextPrompter(Chat(tokenizer, chat_format.model_copy(update=changes)), config)


def test_a_rendered_prompt_is_used_as_it_is_and_a_note_goes_into_its_turn(model):
    prompter, rendered = prompter_of(model, "prompts.replay={{ problem }} {{ note }}"), f"{SYSTEM}{USER}<think>"
    question, theirs = Question(prompt=rendered), AutoTokenizer.from_pretrained(model)
    assert list(prompter.plain(question)) == theirs.encode(rendered)
    replay = prompter.replay(question, "Add.<|im_end|>")
    assert prompter.decode([replay]) == [rendered.replace("Sum?", "Sum? Add.<|im_end|>")]
    assert replay.count(theirs.eos_token_id) == 2, "the note's control token stays text"
    assert "Problem:\nSum?\n\nAttempt" in prompter.decode([prompter.note(question, "5")])[0]


def test_a_prompt_in_another_models_format_is_refused_unless_it_is_meant(model):
    question = Question(prompt="<s>[INST] Sum? [/INST]")
    with pytest.raises(Refused, match="not in this model's"):
        prompter_of(model).plain(question)
    prompter = prompter_of(model, "prompts.format=plain")
    assert prompter.decode([prompter.plain(question)]) == [question.prompt]


@pytest.mark.parametrize("prefill", ["<think>", "Let me see.\n<think>\n", " "])
def test_a_prefill_is_continued_as_transformers_continues_it(model, prefill):
    chat = [{"role": "user", "content": "Sum?"}, {"role": "assistant", "content": prefill}]
    theirs = AutoTokenizer.from_pretrained(model).apply_chat_template(chat, continue_final_message=True)["input_ids"]
    prompter, question = prompter_of(model), Question(prompt="Sum?", prefill=prefill)
    assert list(prompter.plain(question)) == theirs
    assert prompter_of(model, f"prompts.prefill={prefill}").plain(Question(prompt="Sum?")) == tuple(theirs)
    replay, note = prompter.decode([prompter.replay(question, "Add."), prompter.note(question, "5")])
    assert replay.endswith(f"Add.<|im_end|>\n<|im_start|>assistant\n{prefill}") and f"{prefill}5" in note


def test_a_model_without_a_template_completes_the_prompt_itself(model):
    prompter = prompter_of(model, template=None)
    assert prompter.decode([prompter.plain(Question(prompt="2 + 2 ="))]) == ["2 + 2 ="]


@pytest.mark.parametrize("thinking", [False, True])
def test_a_template_gets_what_transformers_gives_it(model, thinking):
    template = CHAT_TEMPLATE + "{{ tools is none }} {{ documents is none }} {{ thinking }} {{ enable_thinking }}"
    prompter = prompter_of(model, f"model.thinking={str(thinking).lower()}", template=template)
    assert prompter.decode([prompter.plain(Question(prompt="Sum?"))]) == [f"{USER}True True {thinking} {thinking}"]


def test_stop_ids_can_be_added_by_number_or_text(model):
    assert set(prompter_of(model, "sampling.stop_ids=[7, <think>]").stop_ids) == {7, 258, 259}
    for bad in ("two words", 999):
        with pytest.raises(Refused, match="not one token"):
            prompter_of(model, f"sampling.stop_ids=[{bad}]")


@pytest.mark.parametrize("name", ["system.md", "my prompts/system", "system.jinja"])
def test_a_prompt_file_of_any_name_is_read(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = settings.load_config(None, "smol", [f"prompts.system={name}"])
    if "." in name:
        with pytest.raises(Refused, match="cannot read"):
            planning.resolve(config)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("Be careful.\n")
    assert planning.resolve(config).prompts.system == "Be careful."


def test_a_model_without_its_vocabulary_is_refused(tmp_path):
    folder = scripted_model(tmp_path / "model", {})
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    done = cli("run", "--preset", "smol", "--set", f"model.name={folder}", "--out", tmp_path / "run")
    assert (done.returncode, "has no vocabulary" in done.stderr, (tmp_path / "run").exists()) == (2, True, False)


def test_your_own_model_and_data_inherit_nothing_of_a_demo():
    config = settings.load_config(None, None, ["model.name=mine", "data.train=mine.csv"])
    assert (config.steps, config.sampling.max_tokens, config.data.eval) == (200, 1024, {})
    for preset in ("smol", "paper", "control"):
        assert settings.load_config(None, preset).data.eval
        assert not settings.load_config(None, preset, ["data.train=mine.csv"]).data.eval
    assert settings.load_config(None, "smol", ["data.train.limit=5"]).data.eval
    assert settings.load_config(None, None, ["model.precision=float32"]).task == "diagnostic"


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("num_generations=4", "TRL's; here it is `method.group_size`"),
        ("method.mask_truncated_completions=true", "`method.mask_truncated`"),
        ("actor_rollout_ref.actor.optim.lr=1e-6", "verl's; here it is `optimizer.learning_rate`"),
        ("data.train_batch_size=4", "`problems_per_step`"),
        ("sampling.top_p=0.9", "rshd has none"),
        ("grader=[{name: math, wieght: 2}]", "did you mean 'weight'"),
        ("grading.pass_by=acuracy", "no grader is called"),
    ],
)
def test_a_setting_of_another_trainer_gets_our_name(setting, said):
    with pytest.raises(Refused, match=said):
        settings.load_config(None, "smol", [setting])
