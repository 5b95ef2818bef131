"""Folders, patterns and hub data sets."""

import json
import shutil

import pytest

from rshd.plan import data_sets, settings
from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.load import load

COMMIT = "c" * 40
CARD = """---
configs:
- config_name: main
  default: true
  data_files:
  - {split: train, path: main/train-*}
  - {split: test, path: [main/test-*]}
- config_name: more
  data_dir: more
---
"""
SHARDS = ["main/train-00000-of-00002.csv", "main/train-00001-of-00002.csv"]
FILES = [*SHARDS, "main/test-00000-of-00001.csv", "more/all.jsonl"]


def fill(folder, *names):
    """Each file holds one problem, which is the file's name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        row = json.dumps({"question": name, "answer": "007"})
        text = CARD if name == "README.md" else f"question,answer\n{name},007" if name.endswith(".csv") else row
        (folder / name).write_text(text)
    return str(folder)


def files_read(path, **settings):
    problems = load(DataSource(path=path, **settings)).problems
    assert {problem.answer for problem in problems} == {"007"}
    return [problem.prompt for problem in problems]


def test_every_file_of_a_folder_is_read_or_named(tmp_path):
    folder = fill(tmp_path / "set [v2]", "b.jsonl", "a.csv", "deep/c.json", ".DS_Store", "LICENSE.txt", "d.jsonl.xz")
    assert files_read(folder) == ["a.csv", "b.jsonl", "deep/c.json"]
    assert "files left out: d.jsonl.xz;" in load(DataSource(path=folder)).layout
    fill(tmp_path / "set [v2]", "unit_test.csv")
    with pytest.raises(Refused, match=r"would leave out a\.csv, b\.jsonl, d\.jsonl\.xz, deep/c\.json"):
        files_read(folder)
    assert files_read(folder, split="test") == ["unit_test.csv"]


def test_a_test_file_is_told_in_any_case_and_a_licence_from_a_licence_exam(tmp_path):
    folder = fill(tmp_path, "Train.csv", "TEST.csv", "licence_exam_train.csv")
    assert files_read(folder, split="train") == ["Train.csv", "licence_exam_train.csv"]


def test_a_pattern(tmp_path):
    fill(tmp_path, "train_b.csv", "a.csv", "c.jsonl", "x/d.csv")
    assert files_read(f"{tmp_path}/*.csv") == ["a.csv", "train_b.csv"]
    assert files_read(f"{tmp_path}/**/[cd].*") == ["c.jsonl", "x/d.csv"]
    with pytest.raises(Refused, match="No such file"):
        files_read(f"{tmp_path}/*.tsv")


def test_subsets_and_splits(tmp_path):
    folder = fill(tmp_path, "README.md", *FILES)
    assert files_read(folder, split="train") == SHARDS
    assert files_read(folder, subset="more") == ["more/all.jsonl"]
    with pytest.raises(Refused, match="several splits; set split to one of train, test"):
        files_read(folder)
    with pytest.raises(Refused, match="no subset 'other'; set subset to one of main, more"):
        files_read(folder, subset="other")


def test_a_saved_data_set_without_its_caches(tmp_path):
    import datasets

    rows = datasets.Dataset.from_list([{"question": "saved", "answer": "007"}])
    datasets.DatasetDict(hard=rows, easy=rows).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path)["hard"].map(lambda _: {"question": "mapped"})
    assert files_read(str(tmp_path), split="hard") == files_read(str(tmp_path / "easy")) == ["saved"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A hub cache that has the data set lab/sums, and no connection."""
    import datasets
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "converted")
    snapshot = tmp_path / "datasets--lab--sums/snapshots" / COMMIT
    fill(snapshot, "README.md", *FILES)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs/main").write_text(COMMIT)
    return snapshot


def test_a_cached_hub_set_loads_offline_with_its_commit(cache):
    for path, revision in (("lab/sums", None), ("lab/sums", COMMIT), (str(cache), None)):
        assert files_read(path, split="train", revision=revision) == SHARDS
        assert load(DataSource(path=path, split="test", revision=revision)).commit == COMMIT
    for path, revision in (("lab/sums", "v2"), ("lab/other-1.5", None)):
        with pytest.raises(Refused, match="nor a hub data set in reach or in the cache"):
            files_read(path, split="train", revision=revision)


def test_a_shard_that_the_cache_lacks_is_not_passed_over(cache):
    (cache / SHARDS[1]).unlink()
    with pytest.raises(Refused, match="in reach or in the cache"):
        files_read("lab/sums", split="train")


def test_the_paper_preset_reads_math_with_its_flaws(cache):
    sound = [{"problem": f"Add {n} and 1.", "solution": rf"It is $\boxed{{{n + 1}}}$."} for n in range(60)]
    flawed = {
        "How many primes?": r"None is prime, so there are $\boxed{}$.",
        "How many more?": r"None is left: $\boxed{}$",
        "Halve 4.": r"That is $\boxed 2$.",
        "Triple 3.": r"That is $\fbox{9}$.",
        "Enter the roots, separated by commas.": r"One is $\boxed{3}$. Dividing it out, the other is $\boxed{-2}$.",
        "What is the area?": r"The side is $\boxed{4}$. Squaring that side gives $\boxed{16}$.",
    }
    training = sound + [{"problem": problem, "solution": solution} for problem, solution in flawed.items()]
    held_out = [{"problem": "Solve it.", "solution": r"$\boxed{1,-2}$", "answer": "1,-2"}]
    for name, file, rows in (
        ("DigitalLearningGmbH--MATH-lighteval", "train", training),
        ("HuggingFaceH4--MATH-500", "test", held_out),
    ):
        repository = shutil.copytree(cache.parents[1] / "refs", cache.parents[2] / f"datasets--{name}/refs").parent
        (snapshot := repository / "snapshots" / COMMIT).mkdir(parents=True)
        (snapshot / f"{file}.jsonl").write_text("\n".join(json.dumps(row | {"level": "Level ?"}) for row in rows))
    problems, origins = data_sets.load_sets(settings.load_config(None, "paper"))
    assert [problem.answer for problem in problems["train"][60:]] == ["2", "9", "3, -2"]
    assert [row.row for row in origins["train"].set_aside] == [61, 62, 66]
    assert {origin.commit for origin in origins.values()} == {COMMIT}
