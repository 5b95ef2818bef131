import json
from pathlib import Path

import pytest

PROMPT = "Which is it?\nA. Ribosome\nB. Mitochondrion\nC. Vitamin D\nD. Ribosome and lysosome"


@pytest.mark.parametrize(
    ("answer", "response", "expected"),
    [
        ("3 1 4", "cue red . I copy . answer : 3 1 4", "pass"),
        ("3 1 4", "cue red . I copy . answer : 3  1 4 .", "pass"),
        ("3 1 4", "cue red . I copy . answer : 3 1 4 1", "fail"),
        ("3 1 4", "answer : 3 14", "fail"),
        ("3 1 4", "answer : 3 1 4 . answer : 4 1 3", "fail"),
        ("3 1 4", "I copy 3 1 4", "fail"),
        ("Paris", " paris.\n", "pass"),
        ("Paris", "The answer is **Paris**. It lies on the Seine.", "pass"),
        ("Paris", "Answer: Paris. Or Lyon.", "fail"),
        ("Paris", "Answer: Paris or Lyon", "fail"),
        ("Paris", r"\boxed{Lyon}. No, \boxed{\text{Paris}}", "pass"),
        ("Paris", r"\boxed{Lyon}, \boxed{Paris}", "fail"),
        ("Paris", r"\boxed{Paris}, and the answer is well known.", "pass"),
        ("Paris", "thinking\n#### Paris", "pass"),
        ("St. Louis", "The answer is St. Louis.", "pass"),
        ("one\ntwo", "Answer:\none\ntwo", "pass"),
        ("007", "7", "fail"),
        ("1/2", "0.5", "fail"),
        ("café", "Cafe\u0301", "pass"),
        ("Paris", "", "fail"),
    ],
)
def test_exact(mark, answer, response, expected):
    assert mark("exact", answer, response) == expected


@pytest.mark.parametrize(
    "response",
    [
        "B",
        "(b)",
        "B. Mitochondrion",
        "mitochondrion.",
        "The answer is (B).",
        "Answer: **B**",
        "The answer is the mitochondrion.",
        "The answer is B because A makes proteins.",
        "The answer is B, not C.",
        "The answer is A. Wait, the answer is B.",
        "The answer is A. Wait, no, it is B.",
        "The answer is B. A ribosome makes proteins.",
        "Answer: B\n\nA. is wrong, and so is C.",
        r"\boxed{\text{(B) Mitochondrion}}",
        r"\boxed{A}. Actually \boxed{B}",
        "A cell needs energy. I think it is B.",
        "A is wrong. C is not right either. So I choose option B.",
        "The correct option is B) Mitochondrion",
        "A: Ribosome\nB: Mitochondrion\nC: Vitamin D\nD: Ribosome and lysosome\nThe second fits, so I choose B.",
        "A: makes proteins\nB: makes ATP\nC: is no organelle\nD: neither\n\nAnswer: B",
        "A. Ribosome - no\nB. Mitochondrion - correct\nC. Vitamin D - not correct\nD. Both - incorrect",
        "I pick B.\n- (A) makes proteins, so no\n- (C) is right for bones only",
        "A: Ribosome\nThat makes proteins. I choose B.",
        "Q: Which is it?\nA: B",
        "Answer: B\nThe other answers are wrong.",
        "Answer: B\nThis answer is larger than a ribosome.",
        "I would go with B. Many people pick D by mistake.",
        "Answer: B\nI hope this answer is helpful.",
        "The answer is B. A tempting answer is A.",
        "The answer is B. If it made proteins, the answer would be A.",
        "The answer is B, although A is tempting.",
        "The answer is B (A makes proteins).",
        "The answer is B. Perhaps you expected something else.",
        "The answer is B. Actually, it is known as the powerhouse.",
        "\\boxed{B}\nNote that the answer is not C.",
        "So I choose B. Option A makes proteins.",
        "B is correct. A ribosome makes proteins, so it does not fit.",
        "B is correct, and A is wrong.",
        "A is tempting, but B is right.",
        "B\n\nOption A makes proteins.",
        "B. Mitochondrion\nA ribosome only makes proteins.",
        "**B**\n\nA. Ribosome: makes proteins\nC. Vitamin D: a vitamin",
        "答案是B。",
    ],
)
def test_choice_is_right_by_letter_or_text(mark, response):
    assert mark("choice", "B", response, PROMPT) == "pass"


@pytest.mark.parametrize(
    "response",
    [
        "",
        "A",
        "Ribosome",
        "The answer is A or B.",
        "The answer is B or C.",
        "The answer is (B), (C)",
        "The answer is B/C",
        "The answer is B. Or C.",
        "The answer is A. Or the answer is B.",
        "The answer is not B.",
        "B is wrong.",
        "B. Ribosome",
        "The answer is B. No, the answer is D.",
        r"\boxed{A} or \boxed{B}",
        r"\boxed{AB}",
        "A. Ribosome\nB. Mitochondrion",
        "Mitochondrion or ribosome",
        "B: Mitochondrion\nC: Vitamin D\nD: Ribosome and lysosome",
        "A: Ribosome makes proteins\nB: Mitochondrion makes ATP, so it could be right",
        "Option A: proteins.\nOption B: energy, so",
        "B\nA\nC",
        "I choose B. It could also be C.",
        "The answer is B, but C is also correct.",
        "The answer is B, and C.",
        "The answer is B. No, the answer is E.",
        "The answer is B. Wait, the answer is none of these.",
        "B\nWait, that is wrong. I choose C.",
    ],
)
def test_choice_is_wrong_when_other_or_several(mark, response):
    assert mark("choice", "B", response, PROMPT) == "fail"


@pytest.mark.parametrize(
    ("answer", "options", "response"),
    [
        ("C", ("x", "y", "Vitamin D", "z"), "The answer is surely vitamin D here"),
        ("B", ("Ribosome", "Ribosome and lysosome"), "It is ribosome and lysosome."),
        ("B", ("1.5", "5", "15"), "The answer is 5 in total."),
        ("B", ("$1,000", "$2,500.00"), r"\boxed{2500}"),
        ("B", ("1/3", "1/2"), r"\boxed{\frac{1}{2}}"),
        ("B", ("I only", "I and II", "II only"), "The answer is I and II."),
        ("I", tuple("abcdefghij"), "The answer is I."),
        ("B", ("Co", "CO", "None"), "The gas is surely CO here."),
        ("C", ("Co", "CO", "None"), "Answer: none"),
        ("B", ("TT", "Tt", "tt"), r"\boxed{\text{Tt}}"),
        ("B", ("5 MW", "5 mW"), "Answer: 5 mW"),
        ("B", ("5 km", "5 cm"), r"\boxed{5.0 \text{ cm}}"),
        ("B", ("25", "25%"), r"\boxed{25.0\%}"),
        ("B", ("Na", "NA"), "B. NA"),
    ],
)
def test_options_that_resemble_letters_or_each_other(mark, answer, options, response):
    assert mark("choice", answer, response, options=options) == "pass"
    assert mark("choice", "A", response, options=options) == "fail"


@pytest.mark.parametrize("label", ["{}: ", "{}. ", "({}) ", "**{}:** ", "- {}) ", "Option {}: "])
def test_a_walk_through_the_options_chooses_none_of_them(mark, label):
    options = ("tin", "lead", "zinc")
    walk = "\n".join(label.format(letter) + text for letter, text in zip("ABC", options, strict=True))
    assert [mark("choice", letter, walk, options=options) for letter in "ABC"] == ["fail"] * 3
    chosen = f"{walk}\nOnly the last resists rust, so it is C."
    assert [mark("choice", letter, chosen, options=options) for letter in "ABC"] == ["fail", "fail", "pass"]


@pytest.mark.parametrize(("grader", "answer"), [("math", "7"), ("exact", "Oslo"), ("choice", "B")])
@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<Thinking>", "</Thinking>"),
        ("<reasoning>", "</reasoning>"),
        ("[THINK]", "[/THINK]"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("◁think▷", "◁/think▷"),
    ],
)
def test_an_answer_inside_a_thought_is_none(mark, grader, answer, opens, closes):
    box = f"\\boxed{{{answer}}}"
    right = [f"{opens}\\boxed{{C}}{closes}{answer}", f"\\boxed{{C}}{closes}\n{answer}", f"{opens}So.{closes}{box}"]
    wrong = [f"{opens}{box}", f"{opens}{box}{closes}", f"{opens}So.{closes}{opens}The answer is {answer}"]
    assert [mark(grader, answer, one, PROMPT * (grader == "choice")) for one in right + wrong] == ["pass"] * 3 + [
        "fail"
    ] * 3


def test_an_answer_may_come_before_its_reasoning(mark):
    assert mark("math", "7", "<answer>7</answer><reasoning>It is 3 + 4, so the answer is not 8.</reasoning>") == "pass"


def test_written_cases_keep_their_verdicts(mark):
    lines = (Path(__file__).parents[2] / "benchmarks/cases/graded.jsonl").read_bytes().splitlines()
    rows = [row for row in map(json.loads, lines) if "known_error" not in row]
    marks = [mark("math", row["answer"], row["response"], row["problem"]) for row in rows]
    assert marks == ["pass" if row["correct"] else "fail" for row in rows]
