import json

import pytest

from rshd.cli.commands import inspect_data, inspect_grading
from rshd.schemas.errors import Refused

CHOICE = "Which?\nA. red\nB. green"


@pytest.fixture
def printed(tmp_path, capsys):
    def output(command, rows, **options):
        file = tmp_path / "rows.jsonl"
        file.write_text("\n".join(map(json.dumps, rows)))
        command(str(file) if command is inspect_data.data else file, **options)
        return capsys.readouterr().out

    return output


def test_data_shows_problems_and_no_control_character(printed):
    rows = [{"question": "Agent\x1b[2J\x9b?", "answer": "007"}]
    assert "prompt: Agent\\x1b[2J\\x9b?\n  answer: 007" in printed(inspect_data.data, rows)
    document = printed(inspect_data.data, rows, as_json=True)
    assert document.strip().isprintable()
    assert json.loads(document)["problems"] == [{"prompt": "Agent\x1b[2J\x9b?", "answer": "007"}]


def test_grade_echoes_each_row_with_its_verdict(printed):
    rows = [
        {"id": 1, "problem": "?", "answer": "1/2", "response": "\ud800 \\boxed{0.5}"},
        {"id": 2, "problem": "?", "answer": 3, "response": ""},
        {"id": 3, "problem": CHOICE, "answer": "B", "response": "The answer is green."},
    ]
    graded = [json.loads(line) for line in printed(inspect_grading.grade, rows).splitlines()]
    assert [row["correct"] for row in graded] == [True, False, True]
    assert [{key: row[key] for key in rows[0]} for row in graded] == rows


def test_grade_names_a_row_without_a_response_and_a_bad_option(printed):
    with pytest.raises(Refused, match="line 1: there is no text under 'response'"):
        printed(inspect_grading.grade, [{"problem": "?", "answer": "1"}])
    with pytest.raises(Refused, match="timeout"):
        printed(inspect_grading.grade, [], timeout=0.0)


def test_screen_gives_the_span_of_a_leak(printed):
    rows = [{"problem": "6 x 7?", "answer": "42", "note": note} for note in ("It is 42.", "Multiply with care.")]
    leak, clean = map(json.loads, printed(inspect_grading.screen, rows).splitlines())
    assert leak["leaks"] and leak["reason"] and "42" in leak["note"][slice(*leak["span"])]
    assert clean == rows[1] | {"leaks": False, "reason": None, "span": None}
