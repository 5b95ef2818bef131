import json
import shutil
from dataclasses import replace
from unittest import mock

import pytest
from harness import as_options, cli, train

from rshd import api
from rshd.plan.pilot import pilot_of
from rshd.plan.planning import resolve
from rshd.plan.settings import load_config
from rshd.read import pilot
from rshd.read.pilot import Gain
from rshd.read.pilot_wording import conclusion
from rshd.receipts import layout
from rshd.schemas.errors import Refused
from rshd.schemas.slots import Stage


@pytest.fixture(scope="module")
def piloted(text_settings, tmp_path_factory):
    """A pilot of a GRPO training of three seeds and 100 steps, with a held-out set."""
    out = tmp_path_factory.mktemp("pilot") / "run"
    changes = "seeds=7,8,9", "steps=100", "pilot.problems=8", "method.arm=grpo", "optimizer.weight_decay=0.1"
    done = cli("pilot", "--preset", "smol", *as_options([*text_settings, *changes]), "--out", out, "--json")
    assert done.returncode == 0, done.stderr
    return api.open_run(out), json.loads(done.stdout)


def test_a_pilot_changes_no_weight_keeps_no_checkpoint_and_audits(piloted, text_settings):
    run, _ = piloted
    updates = list(api.records(run, "update"))
    assert (run.config.seeds, len(updates)) == ((7,), 3)
    assert len({one[key] for one in updates for key in ("weights_before", "weights_after")}) == 1
    assert all(one["gradient_norm"] == 0 and one["scored"] for one in updates)
    assert run.seal.seeds["7"]["updates"] == 0
    assert not list(run.path.rglob("checkpoint*"))
    grader = next(one for one in text_settings if one.startswith("grader=")).removeprefix("grader=").rpartition(":")[0]
    assert cli("audit", run.path, "--level", "updates", "--grader", grader).returncode == 0


def test_its_figures_are_those_of_its_records(piloted):
    run, found = piloted
    rollouts, notes = list(api.records(run, "rollout")), list(api.notes(run))
    assert found["problems"] == 5
    assert found["pass_rate"] == sum(one["mark"] == "pass" for one in rollouts) / 36
    assert sum(found["notes"].values()) == len(notes) > 0
    assert found["usable_share"] == sum(one.outcome in ("admitted", "no_gain") for one in notes) / len(notes)
    tokens = {stage: sum(len(one["ids"]) for one in api.records(run, stage)) for stage in ("rollout", "note", "replay")}
    assert found["grpo"]["tokens"] == round(tokens["rollout"] / 3 * 100)
    assert found["rshd"]["tokens"] == round(sum(tokens.values()) / 3 * 100)
    later = [(slot.stage, run.receipt(slot).predicate.seconds) for slot in run.slots() if slot.step > 1]
    assert found["rshd"]["seconds"] == pytest.approx(
        50 * sum(took * (3 if stage is Stage.UPDATE else 1) for stage, took in later)
    )
    sampling = 50 * sum(took for stage, took in later if stage is Stage.ROLLOUT)
    assert sampling < found["grpo"]["seconds"] < found["rshd"]["seconds"]
    assert (found["chance_beaten"], found["selection_beaten"]) == (False, False)


@pytest.mark.parametrize(("changes", "steps"), [((), 2), (("steps=100",), 32), (("pilot.problems=41",), 11)])
def test_a_pilots_size(changes, steps):
    assert pilot_of(load_config(None, "smol", changes)).steps == steps


def test_show_repeats_the_findings(piloted):
    run, found = piloted
    assert json.loads(cli("show", run.path, "--json").stdout)["pilot"] == found
    shown = cli("show", run.path).stdout
    assert "no reason to prefer RSHD" in shown
    assert "no weight was changed" in shown


def test_an_interrupted_pilot_is_resumed_to_the_same_findings(tmp_path):
    whole = api.pilot(preset="diagnostic", out=tmp_path / "whole")
    (tmp_path / "whole" / layout.SEAL).unlink()
    shutil.rmtree(tmp_path / "whole/seed-42/step-0003")
    found = json.loads(cli("resume", tmp_path / "whole", "--json").stdout)
    assert (found["content_sha256"], found["usable_share"]) == (whole.content_sha256, whole.usable_share)


def test_a_pilot_that_trains_in_secret_fails_its_audit(tmp_path):
    def secretly(trainer, batch):
        scores = trainer.backward(batch)
        trainer.step()
        return scores

    with mock.patch("rshd.stages.policy.train.trainer.Trainer.forward", secretly):
        api.pilot(preset="diagnostic", out=tmp_path / "run")
    assert [one.number for one in api.audit(tmp_path / "run").failures] == ["2.8"]


def test_what_no_pilot_can_be_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"method\.replays=2"):
        api.pilot(settings={"method.replays": 1}, out=tmp_path / "one")
    with pytest.raises(Refused, match="one seed"):
        train(tmp_path / "seeds", "pilot.training_steps=5")


def test_nothing_takes_a_pilot_for_a_training(piloted, diagnostic_run, repository):
    api.pilot(out="pilot")
    for command in (
        ["run", "--set", "parent=pilot"],
        ["run", "--set", "method.arm=grpo", "--set", "method.match_tokens=pilot"],
        ["compare", "pilot", diagnostic_run.path],
        ["export", piloted[0].path, "--out", "model"],
        ["gate", "pilot"],
    ):
        done = cli(*command)
        assert (done.returncode > 0, "is a pilot" in done.stdout + done.stderr) == (True, True), command
    assert cli("report", piloted[0].path, "--out", "report.html").returncode == 0
    assert "no reason to prefer RSHD" in (repository / "report.html").read_text()


def test_a_pilots_size_is_no_setting_of_the_training():
    assert resolve(load_config(None, None, ["pilot.problems=5"])) == resolve(load_config())


@pytest.mark.parametrize(
    ("gains", "needed"),
    [
        ([Gain(0.1, 0.02, 0.18)], {}),
        ([Gain(0.0, -0.04, 0.04)], {}),
        ([Gain(0.2, 0.1, 0.3), Gain(-0.1, -0.2, 0.0)], {}),
        # The margin must fall from 0.1 to 0.7 of 0.05, or of the gain that was seen.
        ([Gain(0.0, -0.1, 0.1)], {"test": 818}),
        ([Gain(0.3, 0.2, 0.4), Gain(0.1, -0.1, 0.3)], {"test": 818}),
        ([Gain(0.3, 0.2, 0.4), None], {"test": None}),
    ],
)
def test_problems_that_would_settle_a_test(gains, needed):
    assert pilot._to_settle({"test": gains}, 100) == needed


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"selection_beaten": True}, "supports trying RSHD"),
        ({"chance_beaten": True}, "supports trying RSHD"),
        ({"problems_to_settle": {"chance": 1200}}, "About 1,200 problems"),
        ({"problems_to_settle": {}}, "supports GRPO"),
        ({"chance_beaten": True, "arm": "placebo"}, "no verdict on RSHD"),
        ({"usable_share": None}, "no note was written"),
        ({"usable_share": 0.2}, "Most notes were unusable"),
    ],
)
def test_the_conclusion_follows_the_findings(changes, said, piloted):
    text = " ".join(conclusion(replace(pilot.findings(piloted[0]), **changes)))
    assert said in text
    assert ("supports trying" in text) == ("supports trying" in said)


def test_a_pilot_is_held_to_the_params_file_that_planned_it(tmp_path):
    held, other = tmp_path / "held.yaml", tmp_path / "other.yaml"
    held.write_text("task: diagnostic\nseeds: [1, 2]\nsteps: 8\npilot: {problems: 4}\n")
    other.write_text(held.read_text().replace("steps: 8", "steps: 7"))
    assert cli("pilot", held, "--out", tmp_path / "run").returncode == 0
    assert [cli("audit", tmp_path / "run", "--plan", one).returncode for one in (held, other)] == [0, 1]
