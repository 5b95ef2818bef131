import gzip
import hashlib
import json

import pytest

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data import files
from rshd.stages.tasks.data.load import load

PAIRS = [("Agent?", "007"), ("Half, or so?", "1/2"), ('Say "it"\nnow', "1e3"), ("Sodium; café?", "NA")]
CSV = 'question,answer\nAgent?,007\n"Half, or so?",1/2\n"Say ""it""\nnow",1e3\nSodium; café?,NA\n'
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(DataSource(path=str(folder / name), **settings))


def pairs(loaded):
    return [(problem.prompt, problem.answer) for problem in loaded.problems]


SAVED = {
    "clean.csv": CSV,
    "bom-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "header.CSV": CSV.replace("question,answer", " Question , ANSWER "),
    "title.csv": "Questions, spring term\nQuestion\n\n" + CSV,
    "blanks.csv": CSV.replace("007\n", "007\n\n,\n  \n") + ",\n",
    "trailing.csv": CSV.replace("answer\n", "answer,,\n").replace("007", "007,,"),
    "index.csv": ',question,answer\n0,Agent?,007\n1,"Half, or so?",1/2\n2,"Say ""it""\nnow",1e3\n3,Sodium; café?,NA',
    "semicolons.csv": 'sep=;\nquestion;answer\nAgent?;007\nHalf, or so?;1/2\n"Say ""it""\nnow";1e3\n"Sodium; café?";NA',
    "tabs.tsv": 'question\tanswer\nAgent?\t007\nHalf, or so?\t1/2\n"Say ""it""\nnow"\t1e3\nSodium; café?\tNA',
    "clean.jsonl": LINES,
    "bom-blanks.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "number.jsonl": LINES.replace('"1e3"', "1e3"),
    "mixed-case.jsonl": LINES.replace('"answer"', '"Answer"', 1),
    "lines.json": LINES,
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "pandas.json": json.dumps({key: {n: record[key] for n, record in enumerate(RECORDS)} for key in RECORDS[0]}),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
}  # fmt: skip


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_problems(tmp_path, name):
    loaded = read(tmp_path, name, SAVED[name])
    assert pairs(loaded) == PAIRS
    assert loaded.sha256 == hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()


def test_parquet(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert pairs(load(DataSource(path=str(tmp_path / "a.parquet"), limit=3))) == PAIRS[:3]
    pq.write_table(pa.table({"question": ["?"], "answer": pa.array([0.1], pa.float32())}), tmp_path / "b.parquet")
    assert pairs(load(DataSource(path=str(tmp_path / "b.parquet")))) == [("?", "0.1")]


def test_line_separators_inside_text_do_not_split_a_row(tmp_path):
    row = json.dumps({"question": "a\u2028b\x85c", "answer": "1"}, ensure_ascii=False)
    assert pairs(read(tmp_path, "a.jsonl", row)) == [("a\u2028b\x85c", "1")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "question,answer\n", "no rows"),
        ("a.csv", CSV + "One, two?,3\n", "line 7: the row has more cells"),
        ("a.csv", CSV + "Total\n", "line 7: the answer is missing"),
        ("a.csv", CSV + ",3\n", "line 7: the prompt is empty"),
        ("a.csv", CSV + '"open,3\nb,4\n', "line 7: a quoted cell is malformed"),
        ("a.csv", CSV + CSV, "line 7: the header appears again"),
        ("a.csv", CSV + "a,#DIV/0!\n", "line 7: the answer is #DIV/0!"),
        ("a.csv", "question,answer,answer\na,1,2", "'answer' appears twice"),
        ("a.csv", "question;answer\na;1\nb;1,5", "line 3: the answer 1,5 may be a decimal"),
        ("a.csv", CSV.encode("cp1252"), "line 6: the text is not UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.csv", "frage,antwort\na,1", "set prompt_column to one of 'frage', 'antwort'"),
        ("a.jsonl", LINES + '{"question": "a"', "line 5: not valid JSON"),
        ("a.jsonl", LINES + "[1]", "line 5: expected an object"),
        ("a.jsonl", LINES + '{"question": "a", "answer": 1, "answer": 2}', "line 5: the key 'answer' appears twice"),
        ("a.jsonl", LINES + '{"question": "a", "answer": NaN}', "line 5: the answer is missing"),
        ("a.jsonl", LINES + '{"question": "\\ud800", "answer": 1}', "line 5: .* half of a character"),
        ("a.jsonl", LINES + "[" * 100_000, "line 5"),
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "both 'train' and 'test'"),
        ("a.jsonl", json.dumps({"question": "x" * 1_000_001, "answer": 1}), "line 1: .* limit of 1,000,000"),
        ("a.csv", "question,answer\n" + "x" * 1_000_001 + ",1", "line 2: .* limit of 1,000,000"),
        ("a.parquet", "version https://git-lfs", "not a readable Parquet file"),
        ("a.jsonl.gz", "plain", "not a whole gzip file"),
        ("a.xlsx", "PK", "save it as one of"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_refused_with_file_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(Refused, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


def test_limits_on_the_whole_file(tmp_path, monkeypatch):
    with (tmp_path / "big.jsonl").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(Refused, match="limit of 512 MiB"):
        load(DataSource(path=str(tmp_path / "big.jsonl")))
    monkeypatch.setattr(files, "MAX_ROWS", 3)
    with pytest.raises(Refused, match="limit of 3 rows"):
        read(tmp_path, "a.csv", CSV)
    assert pairs(read(tmp_path, "a.csv", CSV, limit=2)) == PAIRS[:2]


@pytest.mark.parametrize("name", ["train.jsonl", "data/train.jsonl", "data/train.jsnol", "train", "./a/b", "a/b/c"])
def test_a_mistyped_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refused, match="No such file"):
        load(DataSource(path=name))


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets


def test_a_data_set_folder_with_subsets_and_splits(tmp_path, datasets):
    folder = tmp_path / "set"
    for name, text in {"main/train": CSV, "main/test": "question,answer\nAgent?,007\n", "more/train": CSV}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv").write_text(text)
    (folder / "README.md").write_text(
        "---\nconfigs:\n- config_name: main\n  data_dir: main\n- config_name: more\n  data_dir: more\n---\n"
    )
    loaded = load(DataSource(path=str(folder), subset="main", split="test"))
    assert (pairs(loaded), loaded.sha256) == (PAIRS[:1], None)
    assert pairs(load(DataSource(path=str(folder), subset="more", limit=3))) == PAIRS[:3]
    with pytest.raises(Refused, match="several splits; set split to one of train, test"):
        load(DataSource(path=str(folder), subset="main"))
    with pytest.raises(Refused, match="'other' not found"):
        load(DataSource(path=str(folder), subset="other"))


def test_arrow_data_sets(tmp_path, datasets):
    datasets.DatasetDict(test=datasets.Dataset.from_list(RECORDS)).save_to_disk(tmp_path / "saved")
    assert pairs(load(DataSource(path=str(tmp_path / "saved")))) == PAIRS
    (tmp_path / "bare").mkdir()
    next((tmp_path / "saved/test").glob("*.arrow")).rename(tmp_path / "bare/train.arrow")
    assert pairs(load(DataSource(path=str(tmp_path / "bare"), limit=2))) == PAIRS[:2]


def test_a_hub_name_goes_to_datasets_with_its_subset_and_revision(datasets, monkeypatch):
    def absent(*names, revision):
        raise ConnectionError(f"asked for {names} at {revision}")

    monkeypatch.setattr(datasets, "load_dataset_builder", absent)
    with pytest.raises(Refused, match=r"asked for \('owner/set-1.5', 'main'\) at v2"):
        load(DataSource(path="owner/set-1.5", subset="main", revision="v2"))
