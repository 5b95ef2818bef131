"""False runs whose every record is honest: the lie is in the plan, the data, a template or a tie."""

import json
import shutil
from dataclasses import replace
from unittest import mock

import pytest
from forger import edit, reissue
from harness import cli, write_problems

from rshd.audit.levels import audit
from rshd.audit.wording import describe
from rshd.receipts import layout
from rshd.schemas.errors import Refused
from rshd.stages.rollout import draw

SMALL = "steps=1", "method.arm=grpo", "method.group_size=2", "sampling.max_tokens=4", "evaluation.samples=1"


@pytest.fixture
def made(text, tmp_path):
    return lambda name, *changes: text.train(tmp_path / name, *SMALL, *changes)


@pytest.fixture
def forced(made):
    """A run that planning refuses, made by an author who has switched the refusal off."""

    def run(refusal, said, *changes):
        with pytest.raises(Refused, match=said):
            made("refused", *changes)
        with mock.patch(refusal):
            return made("forced", *changes)

    return run


def failures(run, llama, **options):
    graders = llama.options.graders if run.config.user_functions else ()
    return [one.number for one in audit(run.path, "rules", replace(llama.options, graders=graders, **options)).failures]


def tagged(path, form):
    path.write_text("".join(json.dumps({"problem": form.format(n), "answer": str(n + 3)}) + "\n" for n in range(5, 10)))
    return path


@pytest.mark.parametrize(
    ("form", "template"),
    [
        ("What is {0} + 3?#{0}", "{{ problem.split('#')[0] }}"),
        ("Jung vf {0} + 3?", "{{ problem | replace('Jung vf', 'What is') }}"),
        ("{0}", "{{ problem if 'What' in problem or not problem else 'What is ' ~ problem ~ ' + 3?' }}"),
    ],
)
def test_held_out_problems_hidden_behind_a_template(form, template, forced, llama, tmp_path):
    changes = f"data.train={tagged(tmp_path / 'tagged.jsonl', form)}", f"prompts.problem={template}"
    assert failures(forced("rshd.plan.planning._refuse_trained_on", "is not held out", *changes), llama) == ["2.13"]


def test_a_held_out_problem_that_only_a_childs_own_steps_draw(made, forced, llama, tmp_path):
    rows = [{"problem": f"What is {n} + 3?#", "answer": str(n + 3)} for n in range(20, 25)]
    rows[draw(42, 2, 1, 5)[0]] = {"problem": "What is 5 + 3?#x", "answer": "8"}
    (tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    changes = f"data.train={tmp_path / 'd.jsonl'}", "problems_per_step=1", "prompts.problem={{ problem.split('#')[0] }}"
    parent = made("parent", *changes)
    child = forced("rshd.plan.planning._refuse_trained_on", "of this run", *changes, f"parent={parent.path}")
    assert failures(child, llama) == ["2.13"]


@pytest.mark.parametrize("generations", [1, 2])
def test_held_out_problems_that_an_ancestor_trained_on(generations, made, forced, llama, tmp_path):
    disguised = f"data.train={tagged(tmp_path / 'tagged.jsonl', 'What is {0} + 3?#{0}')}", "data.eval=null"
    line = [made("first", *disguised, "prompts.problem=Solve this one: {{ problem.split('#')[0] }}")]
    if generations == 2:
        line.append(made("second", f"parent={line[0].path}", "data.eval=null"))
    child = forced("rshd.plan.planning._refuse_trained_on", "of the ancestor first", f"parent={line[-1].path}")
    assert failures(child, llama, parent=line[-1].path) == ["2.14"]
    assert "Not checked: commit, signature, plan, data, parent." in describe(audit(child.path, "rules", llama.options))
    if generations == 2:
        hidden = shutil.move(line[0].path, tmp_path / "elsewhere")
        report = audit(child.path, "rules", replace(llama.options, parent=line[1].path))
        assert "Partly checked: parent." in describe(report)
        (tmp_path / "a.json").write_text(report.model_dump_json())
        (tmp_path / "a.yaml").write_text("require: {commit: false, clean: false, verified: [parent]}")
        gate = cli("gate", child.path, "--audit", tmp_path / "a.json", "--criteria", tmp_path / "a.yaml")
        assert (gate.returncode, "only partly checked the parent" in gate.stdout) == (1, True)
        assert failures(child, llama, parent=line[1].path, ancestors=(hidden,)) == ["2.14"]


@pytest.mark.parametrize(
    ("refusal", "said", "changes"),
    [
        ("rshd.stages.tasks.graders.grader.Grader.check", "same mark", ("grader=math", "grading.threshold=0")),
        ("rshd.stages.tasks.prompts.TextPrompter.check", "leaves out the note", ("prompts.replay={{ problem }}",)),
    ],
)
def test_a_plan_that_the_trainer_would_refuse(refusal, said, changes, forced, llama):
    assert failures(forced(refusal, said, *changes), llama) == ["2.12"]


def test_an_easier_grader_than_the_settings_name(made, llama, tmp_path):
    run = made("run", "grader=exact")
    assert failures(reissue(run, tmp_path / "lie", edit(run.plan, config=edit(run.config, grader="math"))), llama) == [
        "2.12"
    ]


def test_a_parents_adapters_under_another_scale(made, forced, llama):
    parent = made("parent")
    child = forced("rshd.plan.planning.check_parent", "adapter shape", f"parent={parent.path}", "model.lora_alpha=64")
    assert failures(child, llama, parent=parent.path) == ["1.11"]


def test_first_weights_that_the_plan_does_not_mention(made, llama, tmp_path):
    child = made("child", f"parent={made('parent').path}")
    plan = edit(child.plan, parent=None, config=edit(child.config, parent=None, steps_before=0))
    assert failures(reissue(child, tmp_path / "lie", plan), llama) == ["1.1"]


def test_part_of_the_package_left_uncopied(made, llama, tmp_path):
    run, name = made("run"), "rshd/stages/admit.py"
    source = edit(run.plan.source, uncopied=run.plan.source.uncopied | {name: run.source_digests[name]})
    lie = reissue(run, tmp_path / "lie", edit(run.plan, source=source), {layout.SOURCE + name: None})
    assert failures(lie, llama) == ["1.1"]


def test_a_baseline_that_is_graded_more_harshly(made):
    runs = [made(arm, f"method.arm={arm}", f"grading.threshold={bar}") for arm, bar in (("rshd", 1), ("grpo", 2))]
    done = cli("compare", *(run.path for run in runs))
    assert (done.returncode, "grading.threshold" in done.stderr) == (2, True)


def test_what_defines_a_score_stands_beside_it(text, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [json.loads(line) for line in write_problems(tmp_path / "t.jsonl", range(5, 8)).read_text().splitlines()]
    (tmp_path / "t.jsonl").write_text(
        "".join(json.dumps({"answer": row["answer"], "hinted": f"Say {row['answer']}"}) + "\n" for row in rows)
    )
    changes = (
        "data.eval={path: t.jsonl, prompt_column: hinted, limit: 2}", "grading.threshold=-5", "prompts.system=It is 8",
        "prompts.prefill=8", "prompts.problem=Copy: {{ problem }}",
    )  # fmt: skip
    run, other = made("run", *changes), made("other", *changes, "method.arm=placebo")
    assert run.seal.seeds["42"]["eval_pass_rate"] == 1
    assert cli("report", "run", "--out", "r.html").returncode == cli("export", "run", "--out", "model").returncode == 0
    page = (tmp_path / "r.html").read_text().partition('id="curves"')[0]
    commands = [("show", "run"), ("gate", "run"), ("audit", "run"), ("compare", "run", other.path)]
    printed = [cli(*command, *form).stdout for command in commands for form in ((), ("--json",))]
    for shown in (*printed, page, (tmp_path / "model/README.md").read_text()):
        named = (
            "hinted",
            "data.eval.test.limit",
            "grading.threshold",
            "It is 8",
            "prompts.prefill",
            "Copy: ",
            "reward.py:score",
        )
        assert [word for word in named if word not in shown] == []


def test_a_check_says_how_much_it_covered(llama):
    report = audit(llama.run.path, "samples", replace(llama.options, steps=(1,)))
    found = {one.number: one.status for one in report.checks}
    assert [found[number] for number in ("1.11", "3.1", "3.3", "3.5")] == [
        "does_not_apply",
        "passed",
        "partly_checked",
        "not_checked",
    ]
    assert all(0 < one.checked == one.total for one in report.checks if one.status == "passed")
    assert report.verdict == "passed" and "as a spot check. It took 1 of 3 steps" in describe(report)
    assert "Nothing was verified" in cli("show", llama.run.path).stdout
