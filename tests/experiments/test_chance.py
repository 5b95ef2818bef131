import math
import runpy
from itertools import product

import pytest
from harness import ROOT

from rshd.metrics.chance import Trial, chance_metrics
from rshd.metrics.selection import selection_metrics


@pytest.fixture(scope="module")
def campaign():
    return runpy.run_path(str(ROOT / "benchmarks/chance.py"))


def test_the_interval_by_hand():
    # Residuals: 1 and 0.5 in problem 0; -1/3 in problem 1; 1/6 in problem 2; nine zeros in problem 3.
    trials = [Trial(0, 0, (2, 1)), Trial(1, 1, (0,)), Trial(2, 1, (1,)), *[Trial(3, 0, (0, 0, 0))] * 3]
    excess = 4 / 3 / 13
    squares = (1.5 - 2 * excess) ** 2 + (1 / 3 + excess) ** 2 + (1 / 6 - excess) ** 2 + (9 * excess) ** 2
    reach = 3.182446 * math.sqrt(squares * 4 / 3 + (13 / 4 / 3) ** 2) / 13
    assert chance_metrics(trials, group_size=4, replays=2) == pytest.approx(
        {
            "chance_problems": 4,
            "chance_excess": excess,
            "chance_low": excess - reach,
            "chance_high": excess + reach,
            "chance_beaten": 0,
        }
    )


def test_no_pass_at_all_is_not_certainty():
    found = chance_metrics([Trial(problem, 0, (0,) * 8) for problem in range(4)], 8, 2)
    assert found["chance_low"] < -0.05 < 0.05 < found["chance_high"]


def test_two_problems_that_happen_to_agree_are_not_flagged():
    trials = [Trial(problem, 0, (1, *[0] * 7)) for problem in range(2)]
    assert chance_metrics(trials, 8, 2)["chance_beaten"] == 0


def test_one_problem_gives_no_interval():
    assert chance_metrics([Trial(0, 0, (2,))] * 50, 8, 2) == {"chance_problems": 1, "chance_beaten": 0}


def test_useless_notes_fool_the_trap_and_neither_test(campaign):
    flagged = campaign["flagged"](campaign["World"](), 40)
    assert flagged["chance"] <= 4
    assert flagged["selection"] <= 2
    assert flagged["trap"] >= 36


def test_rare_passes_are_not_flagged(campaign):
    flagged = campaign["flagged"](campaign["World"](groups=60, problems=60, difficulty=(1, 199), rejected=0), 400)
    assert max(flagged["chance"], flagged["selection"]) <= 12


def test_notes_that_all_help_alike_beat_chance_but_not_each_other(campaign):
    flagged = campaign["flagged"](campaign["World"](gain=0.03), 10)
    assert flagged["chance"] >= 9
    assert flagged["selection"] <= 2


def test_only_the_selection_test_sees_notes_that_help_and_harm_in_equal_measure(campaign):
    flagged = campaign["flagged"](campaign["World"](swing=0.15), 20)
    assert flagged["selection"] >= 16
    assert flagged["chance"] <= 2


def test_selection_by_hand():
    # Problem 0: a note with two passes is held out twice, against others at 1/4; a note with one, once, against 1/2.
    # Problem 1: a lone note with one pass, whose twin fails, against other rollouts at 1/3.
    found = selection_metrics([Trial(0, 0, (2, 1, 0)), Trial(1, 1, (1,)), Trial(2, 0, (2, 2))], 4, 2)
    assert found["selection_over_none"] == pytest.approx((1 + 0 - 1 / 6 + 2) / (1 + 1 / 2 + 1 / 2 + 2))
    assert found["selection_over_others"] == pytest.approx((3 / 4 - 1 / 4 + 0) / (1 + 1 / 2 + 2))
    assert (found["selection_problems"], found["selection_beaten"]) == (3, 0)


@pytest.mark.parametrize("replays", [2, 3, 4])
def test_over_all_outcomes_of_useless_notes_selection_gains_exactly_nothing(replays):
    # At a pass rate of one half all outcomes are equally likely. Each failure of a group of three has its note.
    trials = []
    for rollouts in product((0, 1), repeat=3):
        notes = 3 - sum(rollouts)
        passes = [sum(tries) for tries in product((0, 1), repeat=replays)]
        for outcome in product(passes, repeat=notes):
            trials += [Trial(len(trials) % 2, sum(rollouts), outcome)] * 2 ** (replays * (3 - notes) * (notes > 0))
    found = selection_metrics(trials, 3, replays)
    assert found["selection_over_none"] == pytest.approx(0, abs=1e-12)
    assert found["selection_over_others"] == pytest.approx(0, abs=1e-12)


def test_one_replay_tests_no_selection():
    trials = [Trial(problem, 0, (1, 0)) for problem in range(50)]
    assert selection_metrics(trials, 8, 1) == {"selection_problems": 0, "selection_beaten": 0}
