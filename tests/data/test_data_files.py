import gzip
import hashlib
import json

import pytest

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data import gather
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.data.needs import Needs

PAIRS = [("Agent?", "007"), ("Half, or so?", "1/2"), ('Say "it"\nnow', "1e3"), ("Sodium; café?", "NA")]
CSV = 'question,answer\nAgent?,007\n"Half, or so?",1/2\n"Say ""it""\nnow",1e3\nSodium; café?,NA\n'
TSV = 'question\tanswer\nAgent?\t007\nHalf, or so?\t1/2\n"Say ""it""\nnow"\t1e3\nSodium; café?\tNA'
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
    "tabs.tsv": TSV,
    "clean.jsonl": LINES,
    "bom-blanks.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "number.jsonl": LINES.replace('"1e3"', "1e3"),
    "mixed-case.jsonl": LINES.replace('"answer"', '"Answer"', 1),
    "lines.json": LINES,
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "pandas.json": json.dumps({key: {n: record[key] for n, record in enumerate(RECORDS)} for key in RECORDS[0]}),
    "excel.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": TSV.encode("utf-16"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "pretty.jsonl": "".join(json.dumps(record, indent=1) for record in RECORDS),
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
        ("a.csv", "question,answer\nСколько яблок у Маши?,3\n".encode("cp1251"), "set encoding"),
        ("a.csv", "question,answer\nりんごは何個ありますか,3\n".encode("shift-jis"), "set encoding"),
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
        ("a.xlsx", "PK", "not a readable workbook"),
        ("a.docx", "PK", "save it as one of"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_refused_with_file_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(Refused, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    "text", ["Où est l’élève ? Très bien, à côté.", "It costs £5 – or “½” of that at 90°.", "João tem três maçãs?"]
)
def test_western_text_from_excel(tmp_path, text):
    assert pairs(read(tmp_path, "a.csv", f'question,answer\r\n"{text}",3\r\n'.encode("cp1252"))) == [(text, "3")]


def test_an_encoding_can_be_named_and_odd_utf8_needs_none(tmp_path):
    for text, encoding, named in (("Сколько?", "cp1251", "cp1251"), ("∑∫√ ¿¿ ÿþ \x01 ½¾⊕", "utf-8", None)):
        saved = f"question,answer\n{text},3\n".encode(encoding)
        assert pairs(read(tmp_path, "a.csv", saved, encoding=named)) == [(text, "3")]
    with pytest.raises(ValueError, match="no text encoding"):
        DataSource(path="a.csv", encoding="hex")


def test_a_workbook(tmp_path):
    import datetime

    import openpyxl

    book, path = openpyxl.Workbook(), str(tmp_path / "a.xlsx")
    for row in (["Spring term"], [], ["Question", "Answer"], *PAIRS, [], ["Whole?", 7], ["Sum?", 0.1 + 0.2]):
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    assert pairs(load(DataSource(path=path))) == [*PAIRS, ("Whole?", "7"), ("Sum?", "0.3")]
    more = book.create_sheet("More")
    for row in (["question", "answer"], ["One?", 1], ["Two?", 2], ["Three quarters?", datetime.date(2026, 3, 4)]):
        more.append(row)
    book.save(path)
    with pytest.raises(Refused, match="set sheet to one of Sheet, Empty, More"):
        load(DataSource(path=path))
    with pytest.raises(Refused, match="row 4: the answer 2026-03-04 is a date among numbers"):
        load(DataSource(path=path, sheet="More"))


def test_limits_on_the_whole_set(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "MAX_PROBLEMS", 3)
    with pytest.raises(Refused, match="limit of 3 rows"):
        read(tmp_path, "a.csv", CSV)
    assert pairs(read(tmp_path, "a.csv", CSV, limit=2)) == PAIRS[:2]
    monkeypatch.setattr(gather, "MAX_CHARACTERS", 1000)
    with pytest.raises(Refused, match=r"columns in use \(question, answer, trace\) are larger"):
        read(tmp_path, "a.jsonl", json.dumps(RECORDS[0] | {"trace": "x" * 1000}))
    assert pairs(load(DataSource(path=str(tmp_path / "a.jsonl")), Needs(columns=frozenset()))) == PAIRS[:1]


def test_limit_stops_the_reading(tmp_path):
    assert pairs(read(tmp_path, "a.jsonl", LINES + "{broken", limit=4)) == PAIRS
    assert pairs(read(tmp_path, "a.csv", CSV + '"open', limit=4)) == PAIRS
    (tmp_path / "b.jsonl").write_text("{broken")
    assert pairs(load(DataSource(path=str(tmp_path / "*.jsonl"), limit=4))) == PAIRS


def test_a_large_training_set_that_repeats_keeps_its_proportions(tmp_path, monkeypatch):
    source = DataSource(path=str(tmp_path / "a.jsonl"))
    (tmp_path / "a.jsonl").write_text((LINES + json.dumps(RECORDS[0]) + "\n") * 10)
    assert len(load(source, Needs(training=True)).problems) == 50
    monkeypatch.setattr(gather, "THINNED_FROM", 20)
    thinned = load(source, Needs(training=True))
    assert pairs(thinned) == [*PAIRS, PAIRS[0]]
    assert "50 rows that repeat 10 times" in thinned.layout
    assert pairs(load(source)) == [*PAIRS, PAIRS[0]] * 10


def test_options_that_begin_after_the_sampled_rows_are_read(tmp_path):
    rows = [{"question": f"{n}?", "answer": "1", "options": None} for n in range(gather.SAMPLED_ROWS + 5)]
    rows.append({"question": "Grass?", "answer": "B", "options": ["red", "green"]})
    (tmp_path / "a.json").write_text(json.dumps(rows))
    assert load(DataSource(path=str(tmp_path / "a.json")), Needs(columns=frozenset())).problems[-1].options


@pytest.mark.parametrize("name", ["train.jsonl", "data/train.jsonl", "data/train.jsnol", "train", "./a/b", "a/b/c"])
def test_a_mistyped_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refused, match="No such file"):
        load(DataSource(path=name))
