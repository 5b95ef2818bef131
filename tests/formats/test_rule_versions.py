"""Each version of a rule is pinned to its behaviour, and claiming another version gains a forger nothing."""

import lies
import pytest
from behaviour import digest
from forger import edit, reissue, retell
from harness import cli, train

from rshd.audit.levels import audit
from rshd.receipts import codec, layout
from rshd.schemas import rules
from rshd.schemas.audit import Level, Status

# Add a line for each new version. Never change one of a released version.
PINS = {
    ("arithmetic", 2): "cb44ba934c0c8f37",
    ("data", 2): "67c974fd35814838",
    ("graders", 2): "79e861edfac0d734",
    ("screen", 2): "42837421913d155f",
    ("prompts", 2): "e22eb6e0a9bb3f4d",
    ("metrics", 2): "35fd7fc04beafe9d",
}


@pytest.mark.parametrize("rule", rules.RuleVersions.model_fields)
def test_a_rule_changes_only_with_its_version(rule, stored, tmp_path):
    version, found = getattr(rules.CURRENT, rule), digest(rule, stored, tmp_path)
    assert found == PINS.get((rule, version)), f"raise the version of {rule} in schemas/rules.py, and pin {found}"


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return train(tmp_path_factory.mktemp("honest") / "run", "seeds=42", "steps=2", "method.group_size=4")


def claiming(run, out, rule, version=1, **changes):
    source = edit(run.plan.source, version="0.0.7")
    plan = edit(run.plan, rules=edit(run.plan.rules, **{rule: version}), source=source)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rules, "CURRENT", plan.rules)
        return reissue(run, out, plan, **changes)


def told(name):
    return lambda run, out: (retell(run, out, *lies.LIES[name][:2])[0], {})


def other_problems(run, out):
    problems = [edit(one, columns={"added": 1}) for one in run.problems("train")]
    return run, {"files": {layout.problems("train"): codec.encode_lines(problems)[0]}}


FORGERIES = {
    "graders": told("flipped reward"),
    "screen": told("leak marked clean"),
    "prompts": told("answer in the recorded prompt"),
    "arithmetic": told("one token changed"),
    "data": other_problems,
    "metrics": lambda run, out: (run, {"seeds": {"42": run.seal.seeds["42"] | {"pass_rate": 0.99}}}),
}


@pytest.mark.parametrize("version", [1, 99])
@pytest.mark.parametrize("rule", rules.RuleVersions.model_fields)
def test_a_forger_who_claims_another_version_does_not_pass(rule, version, honest, tmp_path):
    forged, changes = FORGERIES[rule](honest, tmp_path / "forged")
    assert audit(reissue(forged, tmp_path / "same", **changes).path, Level.UPDATES).verdict == "failed"
    done = cli("audit", claiming(forged, tmp_path / "other", rule, version, **changes).path, "--level", "updates")
    assert done.returncode == 3
    assert ("rshd 0.1.0" if (rule, version) == ("arithmetic", 1) else "install rshd 0.0.7") in done.stdout.splitlines()[
        -1
    ]


@pytest.mark.parametrize("rule", rules.RuleVersions.model_fields)
def test_agreement_passes_under_another_version(rule, honest, tmp_path):
    assert audit(claiming(honest, tmp_path / "run", rule, 99).path, Level.UPDATES).verdict == "passed"


def test_another_version_of_one_rule_excuses_no_lie_about_another(honest, tmp_path):
    forged, _ = told("tie admitted")(honest, tmp_path / "forged")
    report = audit(claiming(forged, tmp_path / "run", "graders").path, Level.RULES)
    assert [check.number for check in report.failures] == ["2.6"]


@pytest.mark.parametrize(
    ("broken", "level", "kept"),
    [
        ("rshd.audit.files.integrity._unlisted", "files", None),
        ("rshd.audit.rules.records.play_back", "rules", "1.6"),
        ("rshd.audit.model.steps.check_deep", "updates", "2.10"),
    ],
)
def test_a_fault_of_the_auditor_is_no_failed_run(broken, level, kept, honest, monkeypatch):
    def missing(*arguments):
        raise ModuleNotFoundError("No module named 'needed'")

    monkeypatch.setattr(broken, missing)
    report = audit(honest.path, level)
    assert report.verdict == "incomplete"
    assert "No module named 'needed'" in report.open_checks[0].message
    assert all(check.status is Status.PASSED for check in report.checks if check.number == kept)


@pytest.mark.parametrize(
    "source",
    [
        "import absent_library\n\ndef score(data_source, solution_str, ground_truth):\n    pass",
        "def score(data_source, solution_str, ground_truth):\n    import absent_library",
    ],
)
def test_a_grader_that_lacks_a_library_here_is_no_failed_run(source, text_run, tmp_path):
    (tmp_path / "reward.py").write_text(source)
    done = cli("audit", text_run.path, "--grader", f"{tmp_path / 'reward.py'}:score")
    assert (done.returncode, "absent_library" in done.stdout + done.stderr) == (3, True)
