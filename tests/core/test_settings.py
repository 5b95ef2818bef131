import pytest
from harness import ROOT, cli

from rshd.gate.judge import read_criteria
from rshd.plan import settings
from rshd.schemas.data import DataSource


@pytest.mark.parametrize("name", settings.PRESETS)
def test_every_preset_parses(name):
    method = settings.load_config(None, name, ["model.name=m", "data.train=d"] * (name == "standard")).method
    assert (method.group_size, method.replays) == (4 if name == "control" else 8, 2)


def test_the_paper_preset_holds_the_papers_settings():
    config = settings.load_config(preset="paper")
    assert (config.steps, config.problems_per_step, config.sampling.max_tokens) == (150, 14, 3072)
    assert (config.method.rounds, config.method.lift_clip, config.method.distill_weight) == (2, 2.0, 0.2)


def test_our_own_criteria_are_the_shipped_ones():
    assert read_criteria(ROOT / "acceptance.yaml") == read_criteria(settings.shipped("acceptance"))


def test_a_file_saved_on_windows_with_an_exponent(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_bytes(b"\xef\xbb\xbftask: diagnostic\r\nsteps: 2\r\noptimizer:\r\n  learning_rate: 1e-5\r\n")
    assert settings.load_config(path).optimizer.learning_rate == 1e-5


def test_a_partial_file_changes_the_diagnostic_unless_it_names_a_model(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("steps: 2\n")
    assert settings.load_config(path) == settings.load_config(overrides=["steps=2"])
    path.write_text("model: {name: m}\ndata: {train: a.csv}\n")
    config = settings.load_config(path)
    assert (config.task, config.optimizer.name, config.sampling.max_tokens) == ("text", "adamw", 512)


def test_layers_and_overrides(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("method: {replays: 3}\ndata: {train: a.csv}\n")
    overrides = ["data.train.limit=5", "data.eval=b.csv", "prompts.problem={{ problem }}: #1", "model.revision=007"]
    config = settings.load_config(path, "smol", [*overrides, "seeds=1,2"])
    assert (config.method.replays, config.method.rounds, config.seeds) == (3, 2, (1, 2))
    assert config.sources == {"train": DataSource(path="a.csv", limit=5), "eval-test": DataSource(path="b.csv")}
    assert (config.prompts.problem, config.model.revision) == ("{{ problem }}: #1", "007")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "method.replay_count=3"], "unknown key 'method.replay_count'"),
        (["--set", "optimiser.name=sgd"], "did you mean 'optimizer'?"),
        (["--set", "method.arm=ppo"], "method.arm: input should be 'rshd'"),
        (["--set", "optimizer.learning_rate=fast"], "found 'fast'"),
        (["--set", "optimizer.learning_rate=.nan"], "optimizer.learning_rate"),
        (["--set", "steps=true"], "steps: input should be a valid integer"),
        (["--set", "steps"], "expected KEY=VALUE"),
        (["--set", "model.name=gpt2"], "needs model.name and data.train"),
        (["--steps", "9"], "at most 8"),
        (["--seeds", "1,1"], "each seed may appear once"),
        (["--seeds", str(2**53)], "seeds.0"),
        (["--preset", "large"], "there is no preset 'large'"),
        (["missing.yaml"], "cannot read missing.yaml"),
        (["twice.yaml"], "twice.yaml, line 2: not valid YAML: found duplicate key"),
        (["--preset", "smol", "--set", "model.name=./no/such/folder"], "is not a folder"),
        (["--preset", "smol", "--set", "model.name=."], "needs a config.json"),
        (["--preset", "smol", "--set", "data.train=missing.jsonl"], "missing.jsonl"),
        (["--preset", "smol", "--set", "prompts.note=missing.txt"], "cannot read missing.txt"),
        (["--preset", "smol", "--set", "data.eval={path: 'builtin:arithmetic', split: train}"], "shares 2000 problem"),
        (["--preset", "smol", "--set", "evaluation.split_by=topic"], "no held-out set has a column 'topic'"),
    ],
)
def test_bad_settings_get_one_message_and_no_folder(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "twice.yaml").write_text("steps: 1\nsteps: 2\n")
    done = cli("run", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["twice.yaml"]


def test_cuda_without_a_gpu_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    done = cli("run", "--device", "cuda", "--out", tmp_path / "run")
    assert (done.returncode, "no GPU" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
