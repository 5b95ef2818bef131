"""The six stages against the method's own words."""

import math
import statistics
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest
from harness import train

from rshd import api
from rshd.plan import settings
from rshd.schemas.config import Arm
from rshd.schemas.records import Finish, Grade, Mark, Note, Origin, Outcome, Replay, Rollout, Sample, Screening, Verdict
from rshd.schemas.slots import Slot, Stage
from rshd.schemas.step import Step
from rshd.stages.admit import admit
from rshd.stages.builtin.diagnostic import task as diagnostic
from rshd.stages.note import write_notes
from rshd.stages.policy.interface import Completion
from rshd.stages.rollout import draw
from rshd.stages.screen import screen
from rshd.stages.streams import Stream
from rshd.stages.tasks.interface import Task, Unscreened
from rshd.stages.update import batch_of

SAMPLE = Sample(prompt_ids=(1,), ids=(2,), logprobs=(-1.0,), finish=Finish.STOP, text="2")
TASK = Task(diagnostic.TokenPrompter(), diagnostic.TokenJudge(), {"train": diagnostic.problems(2)})
PASS, FAIL = Mark.PASS, Mark.FAIL


def at(stage, seed=0):
    return Slot(seed=seed, step=1, stage=stage, round=1)


def step_of(group, replays=()):
    rollouts = [
        Rollout(
            position=0,
            index=index,
            problem=0,
            weights_sha256="0" * 64,
            sample=SAMPLE,
            grade=Grade(mark=mark, value={PASS: 1, FAIL: 0}.get(mark)),
        )
        for index, mark in enumerate(group)
    ]
    tries = [Replay(position=0, index=0, replay=n, sample=SAMPLE, grade=Grade(mark=m)) for n, m in enumerate(replays)]
    clean = [Screening(position=0, index=0, verdict=Verdict.CLEAN)]
    return Step({(Stage.ROLLOUT, 0): rollouts, (Stage.SCREEN, 1): clean, (Stage.REPLAY, 1): tries})


def marks(passes, size):
    return [FAIL] * (size - passes) + [PASS] * passes


class Echo:
    def sample(self, requests):
        return [Completion((9, 9), (-1.0, -1.0), Finish.LENGTH) for _ in requests]


@pytest.mark.parametrize(("n", "k"), [(8, 2), (6, 3), (7, 5), (2, 1)])
def test_a_note_is_admitted_exactly_when_its_replays_strictly_beat_the_group(n, k):
    for group_passes in range(n):
        for replay_passes in range(k + 1):
            (decision,) = admit(at(Stage.ADMIT), step_of(marks(group_passes, n), marks(replay_passes, k)), Arm.RSHD)
            better = Fraction(replay_passes, k) > Fraction(group_passes, n)
            assert decision.outcome is (Outcome.ADMITTED if better else Outcome.NO_GAIN)
            assert (decision.picked is not None) == better


def test_the_pick_is_uniform_whether_or_not_the_replay_passed():
    step = step_of(marks(0, 8), [PASS, FAIL])
    picks = Counter(admit(at(Stage.ADMIT, seed), step, Arm.RSHD)[0].picked for seed in range(1000))
    assert 440 < picks[1] < 560


@pytest.mark.parametrize("failure", [Mark.ERROR, Mark.TIMEOUT])
def test_a_grader_failure_earns_nothing_gets_no_note_and_bars_its_group(failure):
    step, config = step_of([FAIL, failure, PASS, FAIL], [PASS, PASS]), settings.load_config()
    assert [note.index for note in write_notes(at(Stage.NOTE), step, TASK, Echo(), config)] == [0, 3]
    step.records[Stage.ADMIT, 1] = admit(at(Stage.ADMIT), step, Arm.RSHD)
    assert step.decisions(1)[0].outcome is Outcome.BARRED
    low, high = (value / (math.sqrt(3) / 4 + 1e-6) for value in (-0.25, 0.75))
    assert [item.advantage for item in batch_of(step, config, None).rewarded] == pytest.approx([low, low, high, low])


@pytest.mark.parametrize(
    ("text", "finish", "verdict", "reason"),
    [
        ("1 " * 80, Finish.STOP, Verdict.CLEAN, ""),
        ("1 " * 81, Finish.STOP, Verdict.MALFORMED, "81 words, more than 80"),
        (" \n", Finish.STOP, Verdict.MALFORMED, "empty"),
        ("1", Finish.LENGTH, Verdict.MALFORMED, "cut off"),
        ("", Finish.OVERFLOW, Verdict.MALFORMED, "the writer's prompt fills the model's context"),
        ("15 25", Finish.STOP, Verdict.CLEAN, ""),
        ("1 5", Finish.LENGTH, Verdict.LEAKED, "holds the reference"),
    ],
)
def test_screen_verdicts(text, finish, verdict, reason):
    step = step_of([FAIL, FAIL])
    step.records[Stage.NOTE, 1] = [
        Note(position=0, index=0, origin=Origin.FRESH, sample=None, text=text, finish=finish)
    ]
    (found,) = screen(at(Stage.SCREEN), step, TASK, settings.load_config())
    assert (found.verdict, found.reason) == (verdict, reason)


def test_a_screen_that_times_out_rejects():
    class Slow:
        def find_leaks(self, notes):
            return [Unscreened("the screen timed out") for _ in notes]

    step, config = step_of([FAIL, FAIL], [PASS, PASS]), settings.load_config()
    step.records[Stage.NOTE, 1] = write_notes(at(Stage.NOTE), step, TASK, Echo(), config)
    step.records[Stage.SCREEN, 1] = screen(at(Stage.SCREEN), step, replace(TASK, judge=Slow()), config)
    assert {decision.outcome for decision in admit(at(Stage.ADMIT), step, Arm.RSHD)} == {Outcome.UNSCREENED}


def test_second_round_revises_tested_notes_and_retries_screened_ones_blind(tmp_path):
    step = train(tmp_path / "run", "method.rounds=2", "seeds=42", "steps=1", "problems_per_step=12").step(42, 1)
    first, second = ({note.place: note for note in step.notes(round_)} for round_ in (1, 2))
    assert {decision.outcome for decision in step.decisions(1)} == {Outcome.ADMITTED, Outcome.NO_GAIN, Outcome.LEAKED}
    for decision in step.decisions(1):
        earlier, later = first[decision.place], second.get(decision.place)
        if decision.outcome is Outcome.ADMITTED:
            assert later is None
        elif decision.outcome is Outcome.LEAKED:
            assert decision.place not in step.replays(1)
            assert (later.origin, later.sample.prompt_ids) == (Origin.RETRY, earlier.sample.prompt_ids)
        else:
            assert (later.origin, later.sample.prompt_ids[-3:-1]) == (Origin.REVISED, earlier.sample.ids)
    assert {target.round for target in step.update.targets} == {1, 2}


def test_arms_share_their_first_rollouts_and_differ_as_named(tmp_path):
    runs = {arm: train(tmp_path / arm, f"method.arm={arm}", "seeds=42", "steps=1") for arm in Arm}
    steps = {arm: run.step(42, 1) for arm, run in runs.items()}
    assert all(step.rollouts == steps[Arm.RSHD].rollouts for step in steps.values())
    assert all(step.update.loss_grpo == pytest.approx(steps[Arm.GRPO].update.loss) for step in steps.values())
    assert list(api.notes(runs[Arm.GRPO])) == []
    assert {note.text for note in steps[Arm.PLACEBO].notes(1)} == {"28 29"}
    assert runs[Arm.PLACEBO].seal.seeds["42"]["tokens_note"] == 0
    assert {one.outcome for one in steps[Arm.UNTESTED].decisions(1)} <= {Outcome.ADMITTED, Outcome.LEAKED}
    written = {note.place: note.text for note in steps[Arm.RSHD].notes(1)}
    for note in steps[Arm.SHUFFLED].notes(1):
        assert note.donor.position != note.position
        assert note.text == written[note.donor.place]


def test_each_pass_over_the_data_draws_every_problem_once_in_a_new_order():
    rows = [row for step in range(1, 8) for row in draw(42, step, 4, 14)]
    assert sorted(rows[:14]) == sorted(rows[14:]) == list(range(14))
    assert rows[:14] != rows[14:]


def test_stream_vector():
    stream = Stream.at(Slot(seed=42, step=1, stage=Stage.REPLAY, round=1), 3, 0, 1)
    assert (stream.name, stream.key) == ("rshd/42/1/replay/1/3/0/1", 0x712BFCDF229C390B)


def test_a_hundred_diagnostic_seeds_match_the_known_distribution(tmp_path):
    seeds = train(tmp_path / "run", f"seeds={list(range(100))}", "checkpoint_every=3").seal.seeds.values()
    known = {
        "notes_admitted": (34.5, 5.6),
        "notes_rejected": (55.6, 5.6),
        "notes_leaked": (5.5, 2.5),
        "positive_lift_tokens": (55.4, 10.4),
        "parameter_delta_l2": (0.0199, 0.0033),
    }
    for name, (mean, deviation) in known.items():
        assert statistics.fmean(metrics[name] for metrics in seeds) == pytest.approx(mean, abs=4 * deviation / 10), name
