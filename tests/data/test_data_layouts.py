import json
from pathlib import Path

import pytest

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Message, Problem, Question
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.data.needs import Needs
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
        {"question": ASK, "answer": "<think>Six sevens.</think>\n<answer> 42 </answer>"},
        {"question": ASK, "answer": "<answer>\\boxed{42}</answer>"},
        {"question": ASK, "answer": "Six sevens.\nThe answer is: 42"},
        {"question": ASK, "answer": "['42']"},
        {"question": ASK, "solution": "So it is \\boxed{ 42 }. I checked that, and it is \\boxed{42}."},
        {"question": ASK, "answer": 42, "explanation": "Six bags of seven plums hold that many.", "id": "a-1"},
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
        {"choices": "['red' 'green'\n 'blue']", "answer": r"$\textbf{(B)}$"},
        {
            "choices": "{'text': array(['red', 'green', 'blue'], dtype=object), 'label': ['A' 'B' 'C']}",
            "answer": "B",
        },
        {"question": "Grass?\nA. red\nB. green\nC. blue", "answer": "(B) green"},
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
        ({"question": "?", "options": "red", "answer": "A"}, "2 to 26 options"),
        ({"question": ASK, "Reading": "Mia has six bags of seven plums.", "answer": "1"}, "context_column to Reading"),
        ({"question": ASK, "facts": ["Mia has six bags."], "answer": "1"}, "context_column to facts"),
        ({"question": ASK, "meta": {"passage": "Once."}, "answer": "1"}, "context_column to meta.passage"),
        ({"question": "Grass?", "first": "red", "second": "green", "answer": "B"}, "options_column to first,second"),
        ({"prompt": [USER, {"role": "assistant", "content": "<think>"}]}, "marks no answer"),
        ({"prompt": ASK, "story": "Once.", "answer": "1"}, "context_column to story"),
        ({"question": "Grass?", "candidates": COLOURS, "answer": "green"}, "options_column to candidates"),
        ({"question": "Grass?", "sol1": "red", "sol2": "green", "label": 1}, "options_column to sol1,sol2"),
        ({"question": "Grass?", "opa": "red", "opb": "green", "answer": "B"}, "options_column to opa,opb"),
        ({"prompt": "[{'role': 'user', 'content': 'Cut of", "answer": "1"}, "looks like chat messages"),
        ({"prompt": ASK, "solution": r"First $\boxed{6}$, which leaves $\boxed{ }$."}, "last box.* is empty"),
        ({"prompt": ASK, "solution": r"Half is \boxed{21}. Doubling it then gives \boxed{42}."}, "several boxes"),
        ({"prompt": ASK, "answer": "['41' '42']"}, "list or mapping"),
        ({"prompt": ASK, "answer": "12,5"}, "set decimal"),
        ({"question": f"{ASK}\n#### 42", "answer": "42"}, "line 1: the prompt contains its own marked"),
        ({"question": f"{ASK} {WORKED}", "answer": "42"}, "its own marked solution"),
        ({"question": f"{ASK}\nAnswer: 42", "answer": "42"}, "its own marked solution"),
        ({"prompt": [USER, {"role": "assistant", "content": WORKED}, USER], "answer": 42}, "its own marked"),
    ],
)
def test_what_cannot_be_understood_safely_is_refused(read, row, message):
    with pytest.raises(Refused, match=message):
        read(row)


def test_a_passage_and_options_can_be_named_or_left_out(read):
    row = {"question": "Grass?", "Lesetext": "The grass here is green all year.", "s1": "red", "s2": "green", "gold": 2}
    (problem,) = read(row, context_column="Lesetext", options_column="s1,s2")
    assert (problem.prompt, problem.answer) == ("The grass here is green all year.\n\nGrass?\nA. red\nB. green", "B")
    assert read(row, ignore_columns=["Lesetext", "s1", "s2"])[0].prompt == "Grass?"


@pytest.mark.parametrize(
    "wrong", [{"distractor1": "red", "distractor2": "blue"}, {"incorrect_answers": ["red", "blue"]}]
)
def test_wrong_answers_become_options_and_the_right_one_has_no_fixed_place(read, wrong):
    problems = read(*({"question": f"Lawn {n}?", "correct_answer": "green"} | wrong for n in range(30)))
    assert {one.options["ABC".index(one.answer)] for one in problems} == {"green"}
    assert {one.answer for one in problems} == set("ABC")
    assert all(sorted(one.options) == sorted(COLOURS) for one in problems)


@pytest.mark.parametrize("writer", ["pandas", "datasets"])
def test_chats_and_options_in_a_csv_are_those_of_the_original(read, tmp_path, writer):
    import pyarrow

    said = 'It\'s "B",\nof course\\n: array(1) nan'
    rows = [
        {"messages": [{"role": "user", "content": f"{said} {n}?"}, {"role": "assistant", "content": f"{said} {n}"}]}
        | {"choices": [f"it's option {k} of a long list, so that it wraps" for k in range(4)], "answer": "B"}
        for n in range(3)
    ]
    if writer == "pandas":
        import pandas

        frame = pandas.DataFrame(rows)
    else:
        # `Dataset.to_csv` goes this way, which makes NumPy arrays of lists.
        frame = pyarrow.Table.from_pylist(rows).to_pandas()
    frame.to_csv(tmp_path / "a.csv")
    saved = load(DataSource(path=str(tmp_path / "a.csv"))).problems
    assert [(one.question, one.options) for one in saved] == [(one.question, one.options) for one in read(*rows)]
    assert not any(one.prefill for one in saved)


def test_boxes_apart_are_one_answer_if_the_question_asks_for_several(read):
    solution = (
        r"One root is $\boxed{\dfrac12}$. Dividing it out leaves $\boxed{-3}$. We found $\boxed{\frac{1}{2}}$ first."
    )
    (problem,) = read({"problem": "Find all roots.", "solution": solution})
    assert problem.answer == r"\frac{1}{2}, -3"


def test_a_sentence_is_no_answer_where_other_rows_have_a_box(read):
    rows = [{"problem": "?", "answer": text} for text in (WORKED, WORKED, "42")]
    assert [one.answer for one in read(*rows)] == ["42"] * 3
    with pytest.raises(Refused, match="line 4: the solution marks no answer"):
        read(*rows, {"problem": "?", "answer": "There are 42 plums."})


@pytest.mark.parametrize(
    ("written", "settings", "meant"),
    [
        (["1.234,5", "2,5 kg", "1.234", "7"], {}, ["1234.5", "2.5 kg", "1234", "7"]),
        (["-1\u202f234,50 €", "0,125"], {}, ["-1234.50 €", "0.125"]),
        (["1'234.5", "1,234", "2.5"], {}, ["1234.5", "1,234", "2.5"]),
        (["1,234", "2,5"], {"decimal": "comma"}, ["1.234", "2.5"]),
        (["1,234", "2,5"], {"decimal": "point"}, ["1,234", "2,5"]),
        (["1,2", r"\frac12", "1,234"], {}, ["1,2", r"\frac12", "1,234"]),
    ],
)
def test_numbers_in_another_spelling(read, written, settings, meant):
    assert [one.answer for one in read(*({"question": "?", "answer": text} for text in written), **settings)] == meant


def closing(*turns, column="prompt"):
    chats = (
        [{"role": "user", "content": f"{n} + 40?"}, {"role": "assistant", "content": turn}]
        for n, turn in enumerate(turns, 1)
    )
    return [{column: chat, "answer": n} for n, chat in enumerate(chats, 41)]


@pytest.mark.parametrize("column", ["prompt", "messages"])
def test_a_prefill_is_kept_as_written_and_a_solution_is_none(read, column):
    for turns in (["<think>\n"] * 2, ["I will use 41 steps or fewer."] * 2, ["Start at 1.\n<think>", "From 2: "]):
        assert [one.prefill for one in read(*closing(*turns, column=column))] == turns
    for turns in (["It is 41.", "It is 42."], ["<think>So 41", "<answer>forty-two</answer>"], [r"\boxed{XLI}"]):
        assert not any(one.prefill for one in read(*closing(*turns, column=column)))


def test_closing_turns_that_may_be_either_need_the_setting(read):
    rows = closing("Forty-one.", "Forty-two.")
    with pytest.raises(Refused, match="set prefill to true or false"):
        read(*rows)
    assert [read(*rows, prefill=value)[0].prefill for value in (True, False)] == ["Forty-one.", ""]
    assert not read(*closing("Forty-one.", "Forty-two.", column="messages"))[0].prefill
    with pytest.raises(Refused, match="its own marked solution"):
        read(*closing(r"\boxed{41}", "Hm."), prefill=True)


@pytest.mark.parametrize(
    "text",
    ["<|im_start|>user\n6 x 7?<|im_end|>\n<|im_start|>assistant\n", "<bos><|turn>user\n6 x 7?<turn|>\n<|turn>model\n"],
)
def test_a_rendered_prompt_keeps_its_white_space(text, read):
    assert read({"prompt": text, "answer": 42})[0].prompt == text


@pytest.mark.parametrize(
    ("row", "answer", "reference"),
    [
        ({}, "", None),
        ({"solution": "def f(x):\n    return x"}, "", None),
        ({"reward_model": {"ground_truth": {"target": 42, "numbers": [6, 7]}}}, "", {"target": 42, "numbers": [6, 7]}),
        ({"answers": ["NYC", "New York"]}, "", ["NYC", "New York"]),
        ({"answers": ["NYC"]}, "NYC", ["NYC"]),
        ({"ground_truth": '{"inputs": ["1"]}'}, '{"inputs": ["1"]}', None),
        ({"solution": WORKED}, "42", None),
    ],
)
def test_a_users_function_needs_no_single_answer(tmp_path, row, answer, reference):
    (tmp_path / "a.jsonl").write_text(json.dumps({"prompt": ASK} | row))
    (problem,) = load(DataSource(path=str(tmp_path / "a.jsonl")), Needs(answer=False)).problems
    assert (problem.answer, problem.reference) == (answer, reference)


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
