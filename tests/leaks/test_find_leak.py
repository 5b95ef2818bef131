import json
import random
import subprocess
import sys
from pathlib import Path

import mpmath
import pytest

from rshd.schemas.problem import Problem
from rshd.stages.tasks.leaks.find import find_leak
from rshd.stages.tasks.leaks.key import MAX_CHARACTERS

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the optional data sets in ../shared/data are absent")


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def flagged(row):
    return find_leak(Problem(prompt=row["problem"], answer=row["answer"]), row["note"]) is not None


def span(answer, note, prompt="Work it out.", options=()):
    leak = find_leak(Problem(prompt=prompt, answer=answer, options=options), note)
    return leak and note[leak.start : leak.end]


def test_tuning_cases_keep_their_verdicts():
    cases = [row for row in rows(ROOT / "benchmarks/cases/screen_tuning.jsonl") if "known_error" not in row]
    assert len(cases) > 600
    assert [row["note"] for row in cases if flagged(row) != row["leaks"]] == []


@pytest.mark.parametrize(
    "path",
    [ROOT / "benchmarks/cases/screen_fresh.jsonl", pytest.param(DATA / "leak_cases.jsonl", marks=needs_data)],
    ids=lambda path: path.stem,
)
def test_rates_on_labelled_cases(path):
    cases = rows(path)
    caught = [flagged(row) for row in cases if row["leaks"]]
    wrongly = [flagged(row) for row in cases if not row["leaks"]]
    assert all(flagged(row) for row in cases if row["kind"] == "verbatim")
    assert sum(caught) >= 0.9 * len(caught)
    assert sum(wrongly) <= 0.1 * len(wrongly)


def published_problems():
    for row in rows(DATA / "gsm8k_train.jsonl") + rows(DATA / "gsm8k_test.jsonl"):
        answer = row["answer"].rpartition("#### ")[2]
        yield Problem(prompt=row["question"], answer=answer), answer
    for row in rows(DATA / "math500_part.jsonl") + rows(DATA / "graded_responses.jsonl"):
        yield Problem(prompt=row["problem"], answer=row["answer"]), row["answer"]
    for row in rows(DATA / "mmlu_pro_part.jsonl"):
        problem = Problem(prompt=row["question"], answer=row["answer"], options=tuple(row["options"]))
        yield problem, row["answer"]
        yield problem, row["options"][ord(row["answer"]) - ord("A")]


@needs_data
def test_every_published_answer_is_caught_when_announced_or_boxed():
    missed = [
        note
        for problem, answer in published_problems()
        for note in (f"The answer is {answer}.", f"\\boxed{{{answer}}}")
        if find_leak(problem, note) is None
    ]
    assert missed == []


@needs_data
def test_every_math_solution_leaks_its_own_answer():
    cases = [row | {"note": row["solution"]} for row in rows(DATA / "math500_part.jsonl")]
    assert [row["answer"] for row in cases if not flagged(row)] == []


@pytest.mark.parametrize(
    ("answer", "note", "expected"),
    [
        ("42", "😀 ﬁrst   ½ of it, then forty-two stay.", "forty-two"),
        ("12500", "Roughly $12{,}500$ stay.", "12{,}500"),
        ("0.5", "It is $\\dfrac{1}{2}$ full.", "\\dfrac{1}{2}"),
        ("-15", "x = －１５ here", "－１５"),
        ("42", "Now divide 84 by 2 and stop.", "84 by 2"),
        ("3 1 4 1", "so try 3 , 1 , 4 , 1 .", "3 , 1 , 4 , 1"),
    ],
)
def test_span_indexes_the_original_note(answer, note, expected):
    assert span(answer, note) == expected


@pytest.mark.parametrize(
    ("answer", "leak", "clean"),
    [
        ("60", "She buys 5 dozen.", "She buys 5 boxes."),
        ("6", "Half a dozen stay.", "A dozen stay."),
        ("3/7", "It is 3 sevenths.", "It is 3 eighths."),
        ("5", "That is 101_2.", "That is 110_2."),
        ("52_8", "Its digits are 52.", "Start from 42."),
        ("3.5", "Es sind 3,5 Meter.", "Es sind 3,6 Meter."),
        ("2", "#### 2", "See #2 above."),
        ("12", "It is on the twelfth day.", "It is on the eleventh day."),
        ("4", "Subtract 7 from 11.", "Subtract 11 from 7."),
        ("42", "You reach 2x = 84.", "You reach 2x = 80."),
        ("21", "Now triple 7.", "Now triple 8."),
        ("(5,\\infty)", "All x > 5.", "Not x < 5."),
        ("(4,9)", "So x = 4, y = 9.", "The 4 is fine, though in your last line you went on to lose sight of the 9."),
        ("no", "No, since 7 divides it.", "There was no need to expand."),
        ("\\textbf{(C)}\\ 17", "You should get 17.", "You should not get 16."),
    ],
)
def test_a_leak_and_a_near_miss(answer, leak, clean):
    assert (span(answer, leak) is not None, span(answer, clean)) == (True, None)


def test_a_given_that_a_variable_is_set_to_is_asserted():
    prompt = "The graphs meet at 3 points, and one has degree 6. What is the largest x among them?"
    assert span("6", "The curves last cross at x = 6.", prompt) == "6"


def test_options_may_come_from_the_record_alone():
    options = ("Iron", "Copper", "Zinc")
    assert span("B", "Think of copper wires.", options=options) == "copper"
    assert span("Copper", "Pick B here.", options=options) == "B"
    assert span("B", "It is option 2 there.", options=options) == "2"
    assert span("B", "Iron rusts.", options=options) is None


def test_close_values_are_told_apart():
    assert span("\\frac{1}{2^{99}}", "It is 2^{-99} or so.") == "2^{-99}"
    assert span("\\frac{1}{2^{99}}", "It is 2^{-98} or so.") is None
    assert span("0.0000001", "It is 0.0000002 or so.") is None


def test_global_precision_does_not_change_a_verdict():
    with mpmath.workdps(3):
        assert span("100001", "You wrote 100002 there.") is None
        assert span("2\\sqrt{2}", "It is sqrt(8) long.") == "sqrt(8)"


@pytest.mark.parametrize("huge", ["9^9^9^9", "999999999!", "1e999^1e999", "sin(10^999)", "99999 choose 5000", "1/0"])
def test_huge_values_are_left_unevaluated_and_the_rest_is_still_read(huge):
    assert span("42", f"Not {huge} but 6*7 here.") == "6*7"
    assert span(huge, f"Surely {huge} fits.") is not None


def test_a_note_past_the_limit_is_rejected_unread():
    assert span("42", "a " * (MAX_CHARACTERS // 2)) is None
    assert "too long" in find_leak(Problem(prompt="p", answer="42"), "a" * (MAX_CHARACTERS + 1)).reason


FRAGMENTS = (
    "0 1 2 12 42 9^9^9 999! 1e999 .5 1/0 0/0 1/2 50% 1,000 ( ) { } [ ] + - * / ^ ** ! % = < > , . : _ $ \\ "
    "\\frac \\sqrt \\pi \\infty \\pm \\boxed{ \\text{ \\log \\cot \\binom \\cup x i A B a I (B) one two half "
    "thirds hundred million point and of by divide double choose minus step option answer is cents 2nd 7x "
    "½ ² ⁻ ₂ √ ∞ ٣ ① Ⅻ ↉ ⅟ İ ſ ß \u200b \u0301 \n \x00"
)


def test_no_text_raises_and_every_span_lies_in_the_note():
    stream, fragments = random.Random(0), FRAGMENTS.split(" ")

    def text(most):
        return "".join(stream.choice(fragments) + stream.choice(["", " "]) for _ in range(stream.randint(0, most)))

    found = 0
    for _ in range(2500):
        answer = text(3)
        prompt = text(8) + stream.choice(["", answer, f"\nA. {text(3)}\nB. {answer}"])
        problem = Problem(prompt=prompt, answer=stream.choice([answer, answer, "B"]))
        note = text(12) + stream.choice(["", f" {answer} "]) + text(5)
        if leak := find_leak(problem, note):
            found += 1
            assert 0 <= leak.start < leak.end <= len(note)
        if problem.answer.strip():
            assert find_leak(problem, f"The answer is {problem.answer.strip()}.")
    assert 250 < found < 2250


def test_a_fresh_process_agrees_and_imports_nothing_heavy():
    path = ROOT / "benchmarks/cases/screen_smollm2.jsonl"
    script = """
import json, sys
from rshd.schemas.problem import Problem
from rshd.stages.tasks.leaks.find import find_leak
for line in reversed(open(sys.argv[1], "rb").readlines()):
    row = json.loads(line)
    print(ascii(find_leak(Problem(prompt=row["problem"], answer=row["answer"]), row["note"])))
print(sorted({"sympy", "torch", "transformers"} & set(sys.modules)))
"""
    there = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    here = [ascii(find_leak(Problem(prompt=row["problem"], answer=row["answer"]), row["note"])) for row in rows(path)]
    assert there.stdout.splitlines() == [*reversed(here), "[]"]
