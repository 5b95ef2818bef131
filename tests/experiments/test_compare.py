import json
import math
import shutil
from itertools import product

import numpy as np
import pytest
from harness import cli, train

from rshd.compare.comparison import ArmResult, compare, contrast
from rshd.compare.pairing import pair_up
from rshd.plan import planning, settings
from rshd.receipts.run import Run
from rshd.schemas.config import Arm
from rshd.schemas.errors import Damaged, Refused

GRPO = "method.arm=grpo"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arms")
    wanted = {
        "rshd": ("seeds=1,2,3", "steps=1"),
        "grpo-a": ("seeds=3,1", "steps=2", GRPO, "checkpoint_every=2"),
        "grpo-b": ("seeds=2", "steps=2", GRPO),
        "rshd-2": ("seeds=2", "steps=1"),
    }
    return {name: train(folder / name, *overrides) for name, overrides in wanted.items()}


def plan(out, *overrides, preset="diagnostic"):
    return planning.start(settings.load_config(None, preset, overrides), out)


def judged(differences, resolution):
    def arm(name, values):
        return ArmResult(name, (), (), tuple(range(len(values))), (), 1, {"score": tuple(values)})

    return contrast(arm(Arm.RSHD, differences), arm(Arm.GRPO, [0] * len(differences)), "score", resolution)


def test_runs_of_one_arm_are_merged_and_paired_by_seed(runs):
    found = compare([runs["grpo-a"], runs["rshd"], runs["grpo-b"]])
    rshd, grpo = runs["rshd"].seal.seeds, runs["grpo-a"].seal.seeds | runs["grpo-b"].seal.seeds
    differences = [rshd[seed]["pass_rate"] - grpo[seed]["pass_rate"] for seed in "123"]
    mean, reach = np.mean(differences), 4.302653 * np.std(differences, ddof=1) / math.sqrt(3)
    flat = found.metrics
    for name, sign in (("rshd-grpo", 1), ("grpo-rshd", -1)):
        figures = [flat[f"{name}.pass_rate.{figure}"] for figure in ("low", "difference", "high")]
        assert figures == pytest.approx([sign * mean - reach, sign * mean, sign * mean + reach], abs=1e-6)
    assert [(one.arm, one.seeds, one.steps) for one in found.arms] == [
        ("rshd", (1, 2, 3), (1, 1, 1)),
        ("grpo", (1, 2, 3), (2, 2, 2)),
    ]
    assert flat["grpo.tokens"] == 3 * 2 * 5 * 8 * 3
    assert flat["rshd.tokens"] == sum(one["tokens_training"] for one in rshd.values())


def test_the_command_says_no_evidence_and_that_nothing_was_held_out(runs):
    paths = [runs[name].path for name in ("rshd", "grpo-a", "grpo-b")]
    done = cli("compare", *paths)
    assert done.returncode == 0
    assert "no evidence" in done.stdout
    assert "not a result of the final weights" in done.stdout
    found = json.loads(cli("compare", *paths, "--metric", "notes_written", "--json").stdout)
    assert found["contrasts"][0]["verdict"] == "higher"
    assert "did you mean 'notes_written'" in cli("compare", *paths, "--metric", "notes_writen").stderr


def test_one_seed_gives_no_verdict_and_no_bound_for_the_gate(runs):
    found = compare([runs["rshd-2"], runs["grpo-b"]], "notes_written")
    assert found.contrasts[0].difference > 0
    assert found.contrasts[0].verdict == "no verdict"
    assert not [name for name in found.metrics if name.endswith((".low", ".high"))]


@pytest.mark.parametrize(
    ("differences", "resolution", "verdict"),
    [
        ([1 / 16] * 2, 1 / 16, "no evidence"),
        ([1 / 16] * 5, 1 / 16, "no evidence"),
        ([0, 0], 1 / 256, "no evidence"),
        ([0.75] * 5, 1 / 256, "higher"),
        ([-0.7, -0.72, -0.75], 1 / 256, "lower"),
        ([0.3, 0.1 + 0.2], 0, "no verdict"),
    ],
)
def test_seeds_that_agree_exactly_give_no_certainty(differences, resolution, verdict):
    found = judged(differences, resolution)
    assert found.verdict == verdict
    assert found.low is None or found.low < found.difference < found.high


@pytest.mark.parametrize(("seeds", "responses"), list(product((2, 3, 5), (4, 16, 256))))
def test_equal_arms_seldom_get_a_verdict(seeds, responses):
    scores = np.random.default_rng(0).binomial(responses, 0.3, (2, 600, seeds)) / responses
    verdicts = [judged(row.tolist(), 1 / responses).verdict for row in scores[0] - scores[1]]
    assert verdicts.count("no evidence") >= 0.93 * len(verdicts)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("rshd", "grpo-a"), "the arm grpo lacks the seed(s) 2"),
        (("rshd-2", "grpo-a", "grpo-b"), "the arm rshd lacks the seed(s) 1,3"),
        (("rshd", "rshd-2", "grpo-a", "grpo-b"), "seed 2 of the arm rshd is in both"),
        (("rshd-2", "grpo-b", "grpo-b"), "would count twice"),
        (("rshd",), "needs runs of two arms"),
    ],
)
def test_no_seed_is_dropped_or_counted_twice(runs, names, message):
    done = cli("compare", *(runs[name].path for name in names))
    assert done.returncode == 2
    assert message in done.stderr


def test_one_arm_may_not_mix_step_counts(runs, tmp_path):
    with pytest.raises(Refused, match="differ in how their steps were set"):
        pair_up([runs["rshd"], runs["grpo-a"], plan(tmp_path / "run", "seeds=2", "steps=5", GRPO)])


@pytest.mark.parametrize("change", ["optimizer.learning_rate=0.5", "method.group_size=4", "sampling.temperature=0.5"])
def test_another_difference_is_refused_by_name(runs, tmp_path, change):
    with pytest.raises(Refused, match=change.partition("=")[0]):
        pair_up([runs["rshd-2"], plan(tmp_path / "run", "seeds=2", GRPO, change)])


def test_named_settings_may_differ_between_arms_and_are_printed(runs, tmp_path):
    tuned = train(tmp_path / "run", "seeds=2", "steps=1", GRPO, "optimizer.learning_rate=0.5", "optimizer.name=adamw")
    paths = runs["rshd-2"].path, tuned.path
    for allowed, named in (
        ((), "--may-differ"),
        (("--may-differ", "optimizer.name"), "optimizer.learning_rate (0.06 against 0.5)"),
        (("--may-differ", "optimiser"), "did you mean 'optimizer'"),
        (("--may-differ", "optimizer.learning"), "no setting 'optimizer.learning'"),
        (("--may-differ", "*"), "no setting '*'"),
        (("--may-differ", ""), "no setting ''"),
    ):
        done = cli("compare", *paths, *allowed)
        assert (done.returncode, named in done.stderr) == (2, True)
    both = "--may-differ", "optimizer.name", "--may-differ", "optimizer.learning_rate"
    lines = [line.split() for line in cli("compare", *paths, *both).stdout.splitlines()]
    assert ["optimizer.learning_rate", "0.06", "0.5"] in lines
    assert json.loads(cli("compare", *paths, "--may-differ", "optimizer", "--json").stdout)["tuned"] == {
        "optimizer.learning_rate": {"rshd": 0.06, "grpo": 0.5},
        "optimizer.name": {"rshd": "sgd", "grpo": "adamw"},
    }


def test_what_defines_the_score_may_never_differ(runs, tmp_path):
    other = plan(tmp_path / "run", "seeds=2", GRPO, "sampling.temperature=0.5")
    with pytest.raises(Refused, match=r"sampling\.temperature"):
        pair_up([runs["rshd-2"], other], ["sampling"])


def test_no_setting_may_differ_within_an_arm(runs, tmp_path):
    other = plan(tmp_path / "run", "seeds=2", "steps=2", GRPO, "optimizer.learning_rate=0.5")
    with pytest.raises(Refused, match=r"optimizer\.learning_rate"):
        pair_up([runs["rshd"], runs["grpo-a"], other], ["optimizer"])


def test_files_count_by_content_and_not_by_path(text_settings, tmp_path):
    given = dict(one.split("=", 1) for one in text_settings)
    data = shutil.copy(given["data.eval"], tmp_path / "moved.jsonl")
    grader = shutil.copy(given["grader"].removesuffix(":score"), tmp_path / "reward.py")
    model = shutil.copytree(given["model.name"], tmp_path / "model")
    moved = (*text_settings, GRPO, f"data.eval={data}", f"grader={grader}:score", f"model.name={model}")
    first = plan(tmp_path / "first", *text_settings, preset="smol")
    assert list(pair_up([first, plan(tmp_path / "same", *moved, preset="smol")])) == ["rshd", "grpo"]

    data.write_text(data.read_text().replace("6 + 3", "3 + 6"))
    grader.write_text(grader.read_text().replace("% 3", "% 2"))
    (model / "config.json").write_text((model / "config.json").read_text() + "\n")
    with pytest.raises(Refused) as refusal:
        pair_up([first, plan(tmp_path / "changed", *moved, preset="smol")], ["data", "grader", "model"])
    assert all(name in str(refusal.value) for name in ("eval-test.jsonl", "reward.py", "model.sha256"))


def test_unfinished_and_damaged_runs_are_refused(runs, tmp_path):
    with pytest.raises(Refused, match="unfinished"):
        compare([runs["rshd-2"], plan(tmp_path / "unfinished", "seeds=2", GRPO)])
    copy = shutil.copytree(runs["grpo-b"].path, tmp_path / "copy", copy_function=shutil.copyfile)
    seal = copy / "receipt.json"
    seal.write_text(seal.read_text().replace('"rollouts_passed"', '"rollouts_passes"'))
    with pytest.raises(Damaged, match=r"receipt\.json"):
        compare([runs["rshd-2"], Run(copy)])
