"""What a plan keeps of a data set, and check 1.10 of it."""

import contextlib
import json
import logging

import pytest
from harness import commit_all, git

from rshd.audit import checks
from rshd.audit.files.data import check_origins
from rshd.audit.results import Halt, Results
from rshd.plan import data_sets, planning, settings
from rshd.plan.used_columns import columns_read
from rshd.schemas.errors import Refused

EMPTY_BOX = {"problem": "How many primes lie in the gap?", "solution": r"None is prime, so $\boxed{}$.", "level": 1}
NO_BOX = {"problem": "Show that it is even.", "solution": "It is twice a whole number.", "level": 1}


def solved(numbers):
    return [
        {"problem": f"What is {n} + 1?", "solution": rf"It is $\boxed{{{n + 1}}}$.", "level": n % 2} for n in numbers
    ]


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def config(train, held_out=(), *overrides):
        for name, rows in (("train", train), ("test", held_out or solved([500, 501]))):
            (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        files = ("data.train=train.jsonl", "data.eval=test.jsonl", "grader=auto", "evaluation.split_by=level")
        return settings.load_config(None, "control", [*files, *overrides])

    return config


def test_a_small_share_of_training_rows_is_set_aside_and_told(configured, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("rshd"), "propagate", True)
    ungradable = {"problem": "Unbalanced?", "solution": "#### {1"}
    with caplog.at_level(logging.INFO, "rshd"):
        problems, origins = data_sets.load_sets(configured([*solved(range(60)), EMPTY_BOX, NO_BOX, ungradable]))
    assert [problem.answer for problem in problems["train"]] == [str(n + 1) for n in range(60)]
    first, second, third = origins["train"].set_aside
    assert (first.row, first.text) == (61, f"{EMPTY_BOX['problem']}\n{EMPTY_BOX['solution']}")
    assert ("is empty" in first.reason, "marks no answer" in second.reason, "math grader" in third.reason) == (
        True,
    ) * 3
    assert "Read 60 train problems from train.jsonl" in caplog.text
    assert "Set aside as unusable: 3\n    line 61: " in caplog.text


def test_more_or_any_held_out_is_refused_with_all_causes_unless_allowed(configured):
    rows = [*solved(range(7)), EMPTY_BOX, NO_BOX, EMPTY_BOX]
    with pytest.raises(
        Refused, match=r"(?s)line 8: .*empty.*1 more, such as line 10.*line 9: .*3 of 10 .*set_aside to 0\.3"
    ):
        data_sets.load_sets(configured(rows))
    assert data_sets.load_sets(configured(rows, (), "data.train.set_aside=0.3"))[1]["train"].problems == 7
    held_out = [*solved(range(100, 200)), EMPTY_BOX]
    with pytest.raises(Refused, match=r"test\.jsonl, line 101"):
        data_sets.load_sets(configured(rows[:7], held_out))
    allowed = configured(rows[:7], held_out, "data.eval.test.set_aside=0.01")
    assert [one.row for one in data_sets.load_sets(allowed)[1]["eval-test"].set_aside] == [101]
    with pytest.raises(Refused, match="1 of 1 rows"):
        data_sets.load_sets(configured([EMPTY_BOX], (), "data.train.set_aside=1"))


def test_the_single_held_out_source_answers_to_its_name():
    def held_out(*overrides):
        config = settings.load_config(None, "control", overrides)
        return {name: (one.path, one.limit) for name, one in config.data.eval.items()}

    assert held_out("data.eval.test.limit=8") == held_out("data.eval.limit=8") == {"test": ("builtin:control", 8)}
    assert held_out("data.eval.test=a.csv", "data.eval.b.path=b.csv") == {"test": ("a.csv", None), "b": ("b.csv", None)}
    with pytest.raises(Refused, match="did you mean 'split'"):
        held_out("data.eval.splt=test")


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ("def f(completions, tests, **kwargs): return []", {"completions", "tests"}),
        ("def f(completions, **kw): return kw['a'], kw.get('b', 0), 'c' in kw", {"completions", "a", "b", "c"}),
        ("def f(solution_str, extra_info): return 0", {"solution_str", "data_source", "reward_model"}),
        (
            "def f(solution_str, **kw): return kw['extra_info']",
            {"solution_str", "data_source", "reward_model", "extra_info"},
        ),
        ("def f(text, ground_truth): return 0", {"text", "ground_truth", "data_source", "reward_model"}),
        ("def f(completions, **kw): return g(**kw)", None),
        ("def f(completions, **kw): return [kw[name] for name in NAMES]", None),
        ("def f(completions, **kw): return locals()", None),
        ("@wrap\ndef f(completions): return []", None),
        ("def f(completions): return []\nf = wrap(f)", None),
        ("from trl.rewards import accuracy_reward as f", None),
    ],
)
def test_the_columns_that_a_function_reads(code, read):
    assert columns_read(code.encode(), "f") == read


def test_a_run_keeps_only_the_columns_that_it_uses(configured, tmp_path):
    rows = [row | {"Unit Tests": ["t"], "generations": ["long"]} for row in solved(range(3))]
    (tmp_path / "r.py").write_text(
        "def named(completions, **kw): return kw['Unit Tests']\ndef any_of(completions, **kw): return list(kw)\n"
        "def screen(note, generations): return note in generations\n"
    )

    def kept(*overrides):
        problems, origins = data_sets.load_sets(configured(rows, (), *overrides))
        assert all(set(problems[name][0].columns) == set(origins[name].columns) for name in origins)
        return origins["train"].columns, origins["eval-test"].columns

    assert kept() == ((), ("level",))
    assert kept("grader=r.py:named")[0] == ("Unit Tests",)
    assert kept("grading.screen=r.py:screen") == (("generations",), ("level",))
    assert kept("grader=r.py:any_of")[0] == tuple(sorted(rows[0]))
    assert kept("grader=r.py:any_of", "data.train.columns=[solution]")[0] == ("solution",)


def test_the_audit_holds_the_plans_account_to_the_auditors_copy(configured, tmp_path, monkeypatch):
    (tmp_path / "r.py").write_text("def f(completions, **kw): return kw.get('level', completions)\n")
    snapshot = tmp_path / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    overrides = (f"data.train={snapshot}", "grader=r.py:f", "data.eval=null", "evaluation.split_by=null")
    config = configured([*solved(range(30)), EMPTY_BOX], (), *overrides)
    (tmp_path / "train.jsonl").rename(snapshot / "train.jsonl")
    # A run has a copy only of a function that git tracks.
    git(tmp_path, "init", "-q")
    commit_all(tmp_path)
    run = planning.start(config, tmp_path / "run")
    plan, honest = run.plan, run.plan.data["train"]

    def failure(problems=None, **claims):
        claimed = plan.model_copy(update={"data": {"train": honest.model_copy(update=claims)}})
        monkeypatch.setattr(type(run), "plan", claimed)
        results, stored = Results(), {name: run.problems(name) for name in plan.data}
        with contextlib.suppress(Halt):
            check_origins(run, stored | ({"train": problems} if problems else {}), [snapshot], results)
        return results.failure(checks.DATA)

    assert (failure(), honest.commit, honest.columns) == ("", "c" * 40, ("level",))
    (row,) = honest.set_aside
    assert "rows set aside" in failure(set_aside=())
    for lie in ({"reason": "too hard"}, {"row": 3}, {"text": "Another."}):
        assert "rows set aside" in failure(set_aside=(row.model_copy(update=lie),))
    assert "commit" in failure(commit="d" * 40)
    assert "columns kept" in failure(columns=())
    problems = list(run.problems("train"))
    assert "line 1" in failure([one.model_copy(update={"columns": {}}) for one in problems], columns=())
    assert "problems" in failure(problems[:-1], set_aside=(row.model_copy(update={"row": 30}), row))
