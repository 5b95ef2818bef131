import json
from pathlib import Path

import pytest

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Message, Problem, Question
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.data.overlap import shared_problems

PUBLIC = Path(__file__).parents[3] / "shared" / "data"
ASK = "What is 6 x 7?"
USER = {"role": "user", "content": ASK}
WORKED = "Six sevens.\nThat is \\boxed{42}."
COLOURS = ["red", "green", "blue"]


@pytest.fixture
def read(tmp_path):
    def problems(*rows, **settings):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return load(DataSource(path=str(tmp_path / "rows.jsonl"), **settings)).problems

    return problems


@pytest.mark.parametrize(
    "row",
    [
        {"question": ASK, "answer": "Six sevens.\n#### 42"},
        {"problem": ASK, "solution": "Not this: \\boxed{1}", "answer": 42},
        {"prompt": ASK, "solution": WORKED},
        {"prompt": ASK, "solution": "42"},
        {"prompt": [USER], "ground_truth": "42"},
        {"prompt": json.dumps([USER]), "reward_model": "{'ground_truth': '42'}"},
        {"messages": [USER, {"role": "assistant", "content": WORKED}], "ground_truth": ["42"]},
        {"messages": [USER, {"role": "assistant", "content": WORKED}]},
        {"conversations": [{"from": "human", "value": ASK}], "Final Answer": "42"},
        {"prompt": [{"role": "user", "content": [{"type": "text", "text": ASK}]}], "answer": "42"},
        {"prompt": [USER], "reward_model": {"ground_truth": "42"}, "extra_info": {"answer": WORKED}},
        {"instruction": ASK, "input": "", "output": WORKED},
        {"question": ASK, "answer": 42, "a": 6, "b": 7},
    ],
)
def test_usual_layouts(read, row):
    (problem,) = read(row)
    assert problem == Problem(prompt=ASK, answer="42", columns=row)


def test_earlier_turns_are_context(read):
    (problem,) = read({"prompt": [{"role": "system", "content": "Be brief."}, USER], "answer": "42"})
    assert (problem.prompt, problem.context) == (ASK, (Message(role="system", content="Be brief."),))


def test_columns_can_be_named(read):
    row = {"question": "no", "answer": "no", "text": ASK, "meta": {"gold": "42"}}
    (problem,) = read(row, prompt_column="text", answer_column="meta.gold")
    assert (problem.prompt, problem.answer) == (ASK, "42")


@pytest.mark.parametrize(
    "row",
    [
        {"options": COLOURS, "answer": "B", "answer_index": 1},
        {"options": COLOURS, "answer": "Green"},
        {"choices": COLOURS, "answer": 1},
        {"choices": str(COLOURS), "answer": "(b)"},
        {"choices": {"text": COLOURS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"options": dict(zip("ABC", COLOURS, strict=True)), "answer": "B. green"},
        {"options": ["A) red", "B) green", "C) blue"], "answer": "B"},
        {"A": "red", "B": "green", "C": "blue", "D": "", "answer": "B"},
        {"option_1": "red", "option_2": "green", "option_3": "blue", "answer": "green"},
        {"question": "Grass?\nA. red\nB. green\nC. blue", "answer": "b"},
        {"question": "Grass?\nA. red\nB. green\nC. blue", "options": COLOURS, "answer": "B"},
    ],
)
def test_multiple_choice(read, row):
    (problem,) = read({"question": "Grass?"} | row)
    assert problem.prompt == "Grass?\nA. red\nB. green\nC. blue"
    assert (problem.answer, problem.options) == ("B", tuple(COLOURS))


def test_other_rows_settle_where_indices_start(read):
    rows = [{"question": "?", "options": COLOURS, "answer": number} for number in (1, 3)]
    assert [problem.answer for problem in read(*rows)] == ["A", "C"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": ASK}, "built-in graders need.* answer_column"),
        ({"prompt": ASK, "solution": "Six sevens.\nThat is 42."}, "marks no answer"),
        ({"prompt": ASK, "answer": ["41", "42"]}, "list or mapping"),
        ({"prompt": ASK, "Answer": "1", "ANSWER": "2"}, "could both be"),
        ({"question": ASK, "passage": "Once.", "answer": "1"}, "may hold part of the problem"),
        ({"prompt": [{"role": "tool", "content": ""}, USER], "answer": "1"}, "role 'tool'"),
        ({"question": "?", "options": COLOURS, "answer": "D"}, "names no option"),
        ({"question": "?", "options": COLOURS, "answer": "1"}, "index from 0 or its index from 1"),
        ({"question": "?", "options": ["2", "1", "0"], "answer": 2}, "text or its index from 0"),
        ({"question": "?", "options": "['red' 'green']", "answer": "A"}, "2 to 26 options"),
        ({"question": f"{ASK}\n#### 42", "answer": "42"}, "line 1: the prompt contains its own marked"),
        ({"question": f"{ASK} {WORKED}", "answer": "42"}, "its own marked solution"),
        ({"question": f"{ASK}\nAnswer: 42", "answer": "42"}, "its own marked solution"),
        ({"prompt": [USER, {"role": "assistant", "content": WORKED}, USER], "answer": 42}, "its own marked"),
    ],
)
def test_what_cannot_be_understood_safely_is_refused(read, row, message):
    with pytest.raises(Refused, match=message):
        read(row)


def test_a_format_example_is_no_solution(read):
    rows = [{"question": f"What is {n} x 7? Write it like \\boxed{{42}}.", "answer": n * 7} for n in (5, 6)]
    assert len(read(*rows)) == 2


def test_numbers_beyond_strict_json_are_tagged_not_changed(read):
    (problem,) = read({"question": "?", "answer": 2**64 + 1, "score": float("nan")})
    assert problem.answer == "18446744073709551617"
    assert problem.columns["answer"] == {"$number": "18446744073709551617"}
    assert json.loads(problem.model_dump_json())["columns"]["score"] == {"$number": "nan"}


def test_csv_types_only_columns_that_are_plainly_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer,level,weight,code\na,1,2,0.5,007\nb,2,,1,8\n")
    first, second = (problem.columns for problem in load(DataSource(path=str(tmp_path / "a.csv"))).problems)
    assert first == {"question": "a", "answer": "1", "level": 2, "weight": 0.5, "code": "007"}
    assert (second["level"], second["code"]) == (None, "8")


def asking(*prompts, answer="1"):
    return [Problem(prompt=prompt, answer=answer) for prompt in prompts]


def test_shared_problems_ignore_spacing_and_case():
    train = asking("Sort 1 23", "What is 2+2?", "Tom’s age?")
    held_out = asking("tom's  AGE?", "Sort 12 3", "what is 2 + 2 ?\n", answer="2")
    assert shared_problems(train, held_out) == [(2, 0), (1, 2)]


def test_shared_problems_are_found_under_an_added_instruction():
    told = [f"{prompt} Think step by step." for prompt in ("How far?", "How many?")]
    assert shared_problems(asking("Why?", "How many?"), asking(*told)) == [(1, 1)]
    assert shared_problems(asking("Why?", "How many?", answer="2"), asking(*told)) == []


def test_shared_problems_compare_options_in_any_order(read):
    first, shuffled, other = read(
        *({"question": "Which?", "options": texts, "answer": "A"} for texts in (COLOURS, COLOURS[::-1], ["x", "y"]))
    )
    assert shared_problems([first], [other, shuffled]) == [(0, 1)]


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public data sets are not beside this checkout")
def test_public_sets_load_with_no_settings():
    sizes = {"gsm8k_test.jsonl": 1319, "gsm8k_test_verl.parquet": 1319, "gsm8k_train.jsonl": 7473}
    sizes |= {"math500_part.jsonl": 250, "mmlu_pro_part.jsonl": 350}
    sets = [load(DataSource(path=str(PUBLIC / name))).problems for name in sizes]
    assert list(map(len, sets)) == list(sizes.values())
    plain, verl, train, *_ = sets
    assert [problem.answer for problem in verl] == [problem.answer for problem in plain]
    instruction = ' Let\'s think step by step and output the final answer after "####".'
    assert [p.question for p in verl] == [Question(prompt=p.prompt + instruction) for p in plain]
    assert shared_problems(plain, verl) == [(row, row) for row in range(1319)]
    assert shared_problems(train, plain) == []
