import json
from textwrap import dedent

import pytest

from rshd.schemas.config import GradingConfig
from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.stages.tasks.data.load import load
from rshd.stages.tasks.graders.grader import Grader, Response
from rshd.stages.tasks.graders.sources import source_files
from rshd.stages.tasks.workers.pool import Workers

CSV = "Question,Answer,weight\nName the agent.,007,0.5\n"
CHAT = {"prompt": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?"}], "answer": "007"}
VERL = {
    "data_source": "spies",
    "prompt": [{"role": "user", "content": "Who?"}],
    "reward_model": {"ground_truth": "007"},
    "extra_info": {"id": 2**60, "score": float("nan")},
}


@pytest.fixture
def run(tmp_path, pool):
    def graded(code, texts=("007", "7"), data=CSV, workers=pool, **config):
        file = tmp_path / ("rows.csv" if isinstance(data, str) else "rows.jsonl")
        file.write_text(data if isinstance(data, str) else json.dumps(data))
        (tmp_path / "reward.py").write_text(dedent(code))
        problems = load(DataSource(path=str(file))).problems
        grader = Grader(f"{tmp_path}/reward.py:f", GradingConfig(**config), workers)
        grader.check(problems)
        return grader.grade([(problems[0], [Response(text, (len(text),)) for text in texts])])[0]

    return graded


def marks(grades):
    return [grade.mark for grade in grades]


@pytest.mark.parametrize(
    "text",
    [
        "c[0]['content']",
        "c[-1].get('content')",
        "c",
        "c.strip()",
        "c[0]['content'] if isinstance(c, list) else c",
        "''.join(m['content'] for m in c if m['role'] == 'assistant')",
    ],
)
def test_a_flat_file_serves_both_forms_of_completion(run, text):
    code = f"def f(completions, answer, **kw): return [float(({text}) == a) for c, a in zip(completions, answer)]"
    assert marks(run(code)) == ["pass", "fail"]


def test_a_chat_function_that_hides_its_exceptions_gets_no_silent_zeros(run):
    code = """
        def one(completion):
            try:
                return float(completion[0]["content"] == "007")
            except Exception:
                return 0.0
        def f(completions, **kwargs):
            return map(one, completions)
    """
    assert marks(run(code)) == ["pass", "fail"]


def test_trl_arguments_for_a_conversation(run):
    code = f"""
        async def f(prompts, completions, completion_ids, solution, **kwargs):
            assert prompts == [{CHAT["prompt"]!r}] * 2 and "prompt" not in kwargs
            assert completions[1] == [{{"role": "assistant", "content": "7"}}]
            assert completion_ids == [[3], [1]] and solution == kwargs["answer"] == ["007", "007"]
            return [True, 0]
    """
    assert marks(run(code, data=CHAT)) == ["pass", "fail"]


def test_partial_credit_meets_an_explicit_threshold(run):
    code = "def f(completions, weight, **kwargs): return [weight[0], weight[1] / 2]"
    assert [(g.mark, g.value) for g in run(code)] == [("undecided", 0.5), ("undecided", 0.25)]
    assert marks(run(code, threshold=0.5)) == ["pass", "fail"]


def test_verl_gets_its_columns_back_unchanged(run):
    code = """
        def f(data_source, solution_str, ground_truth, extra_info=None):
            assert data_source == "spies" and extra_info["id"] == 2**60
            assert extra_info["score"] != extra_info["score"]
            return {"score": 1.0, "acc": True} if solution_str == ground_truth else 0.0
    """
    assert marks(run(code, data=VERL)) == ["pass", "fail"]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("[None, 1.0]", ["skipped", "pass"]),
        ("[float('nan'), float('inf')]", ["skipped", "error"]),
        ("['1', 0]", ["error", "fail"]),
        ("[1.0]", ["error", "error"]),
        ("1.0", ["error", "error"]),
        ("[1 / (len(completions) - 2)]", ["error", "error"]),
    ],
)
def test_no_reward_is_never_a_zero(run, result, expected):
    grades = run(f"def f(completions, **kwargs): return {result}")
    assert marks(grades) == expected
    assert all(grade.value is None and grade.detail for grade in grades if grade.broken)
    assert all(grade.value is None for grade in grades if grade.mark == "skipped")


def test_only_the_type_of_an_exception_is_kept(run):
    code = """
        def f(solution_str):
            if solution_str == "7":
                raise ValueError("the key is sk-secret")
            return 1
    """
    assert [(grade.mark, grade.detail) for grade in run(code)] == [("pass", ""), ("error", "ValueError")]


@pytest.mark.parametrize(
    "code",
    [
        "def f(predict_str, ground_truth, use_boxed=True): return predict_str == ground_truth",
        "def f(model_output, ground_truth): return model_output == ground_truth, True, model_output",
        "def f(data_source, completion, ground_truth, extra_info): return completion == ground_truth",
        "async def f(data_source, solution_str, ground_truth, **kw): return {'score': solution_str == ground_truth}",
        "def f(data_sources, solution_strs, ground_truths, extra_infos, **kwargs):\n"
        "    assert data_sources == ['spies'] * 2\n"
        "    return [{'score': a == b} for a, b in zip(solution_strs, ground_truths)]",
    ],
)
def test_verls_other_calling_forms(run, code):
    assert marks(run(code, data=VERL)) == ["pass", "fail"]


def test_each_group_is_one_call(run, tmp_path, pool):
    run("def f(completions, **kwargs): return [len(completions)] * len(completions)")
    (problem,) = load(DataSource(path=str(tmp_path / "rows.csv"))).problems
    groups = [(problem, [Response("")] * size) for size in (2, 0, 3, 2)]
    grades = Grader(f"{tmp_path}/reward.py:f", GradingConfig(), pool).grade(groups)
    assert [[grade.value for grade in group] for group in grades] == [[2, 2], [], [3, 3, 3], [2, 2]]


def test_prints_and_bytecode_stay_out_of_the_way(run, tmp_path, capfd):
    (tmp_path / "helper.py").write_text("print('imported')")
    code = """
        import helper
        def f(solution_str, ground_truth):
            while solution_str == "7": pass
            return 1
    """
    with Workers(1) as workers:
        assert marks(run(code, workers=workers, timeout=0.1)) == ["pass", "timeout"]
    assert capfd.readouterr() == ("", "imported\n" * 3), "once in each worker; the timeout came three times"
    assert not (tmp_path / "__pycache__").exists()


def test_two_graders_each_keep_their_own_helper(tmp_path, pool, run):
    run("def f(solution_str): return 0")
    (problem,) = load(DataSource(path=str(tmp_path / "rows.csv"))).problems
    for value in (1, 2, 1):
        folder = tmp_path / str(value)
        folder.mkdir(exist_ok=True)
        (folder / "helper.py").write_text(f"VALUE = {value}")
        (folder / "math.py").write_text("import helper\ndef f(solution_str): return helper.VALUE")
        grader = Grader(f"{folder}/math.py:f", GradingConfig(), pool)
        assert grader.grade([(problem, [Response("")])])[0][0].value == value


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def g(completions): pass", "no attribute 'f'"),
        ("import no_such_module", "no_such_module"),
        ("def f(:", "cannot be read as Python"),
        ("def f(text, gold): pass", r"takes \(text, gold\)"),
        ("def f(completions, level, **kwargs): pass", "nothing supplies its parameter 'level'"),
        ("f = 3", "not a callable"),
    ],
)
def test_an_unusable_function_is_refused_at_load(run, code, cause):
    with pytest.raises(Refused, match=cause):
        run(code)


def test_source_files_follow_local_imports_without_running_them(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/reward.py": "import json, sibling\nfrom . import near\ndef f():\n    from lib.deep import x\n1/0",
        "pkg/near.py": "from .reward import f\nimport importlib\nimportlib.import_module('late')",
        "pkg/sibling.py": "",
        "lib/deep.py": "",
        "late.py": "",
        "unused.py": "",
    }
    for name, code in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    found = source_files(f"{tmp_path}/pkg/reward.py:f")
    assert found[0].name == "reward.py"
    assert {str(path.relative_to(tmp_path)) for path in found} == set(files) - {"unused.py"}
    assert source_files("math") == []
