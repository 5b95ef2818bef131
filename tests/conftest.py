import os
from functools import cache

import pytest
from harness import commit_all, git, train, write_problems

# Tests run two at a time on small machines, where competing thread pools are far slower than one thread each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Compiling takes a minute and changes no bit. The tests of it ask for it.
os.environ.setdefault("RSHD_COMPILE", "0")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An otherwise empty git repository with one commit, as the current folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    git(folder, "init", "-q")
    commit_all(folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def diagnostic_run(tmp_path_factory):
    """The diagnostic preset, sealed, with a clean commit. Shared: copy it before changing it."""
    folder = tmp_path_factory.mktemp("diagnostic")
    git(folder, "init", "-q")
    commit_all(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return train(folder / "run")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tiny_models import build_model

    return build_model(tmp_path_factory.mktemp("model") / "llama")


@pytest.fixture(scope="session")
def text_settings(tiny_model, tmp_path_factory):
    """Overrides for a small text run. Its grader passes a third of any text, so notes of each outcome occur."""
    folder = tmp_path_factory.mktemp("text")
    (folder / "reward.py").write_text(
        "import zlib\n\n\n"
        "def score(data_source, solution_str, ground_truth, extra_info=None):\n"
        "    return float(zlib.crc32(solution_str.encode()) % 3 == 0)\n"
    )
    return (
        f"model.name={tiny_model}",
        f"data.train={write_problems(folder / 'train.jsonl', range(5))}",
        f"data.eval={write_problems(folder / 'test.jsonl', range(5, 8))}",
        f"grader={folder / 'reward.py'}:score",
        "model.lora_rank=4",
        "problems_per_step=3",
        "method.group_size=4",
        "sampling.max_tokens=24",
        "sampling.note_tokens=24",
        "optimizer.learning_rate=1e-2",
    )


@pytest.fixture(scope="session")
def text_run(text_settings, tmp_path_factory):
    """Two sealed steps of a tiny Llama, with evaluation. Shared: copy it before changing it."""
    return train(tmp_path_factory.mktemp("text-run") / "run", *text_settings, preset="smol")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tiny_models import build_model

    @cache
    def folder(architecture="llama", **settings):
        return build_model(tmp_path_factory.mktemp(architecture), architecture, **settings)

    return folder


@pytest.fixture(autouse=True)
def _no_waiting_for_a_grader(monkeypatch):
    monkeypatch.setattr("rshd.stages.tasks.workers.retry.WAITS", (0,) * 7)
