"""The writer may reason first. All of it is recorded; only the note is screened, counted and replayed."""

import pytest
from harness import train
from scripted import END, scripted_model, write_rows

from rshd import api
from rshd.schemas.records import Finish, Sample
from rshd.stages.note import note_in
from rshd.train.task import stored_prompter


@pytest.mark.parametrize(
    ("written", "ended", "note", "finish"),
    [
        ("Line 2 is wrong.\n<note> Add first. </note>", Finish.STOP, "Add first.", Finish.STOP),
        ("Add first.", Finish.STOP, "Add first.", Finish.STOP),
        ("Line 2 is wr", Finish.LENGTH, "Line 2 is wr", Finish.LENGTH),
        ("Wrong. <note>Add fi", Finish.LENGTH, "Add fi", Finish.LENGTH),
        ("Wrong. <note>Add first.", Finish.STOP, "Add first.", Finish.STOP),
        ("<note>Add first.</note> So we get 12, sin", Finish.LENGTH, "Add first.", Finish.STOP),
        ("I must use <note> and </note>. <note>Add first.</note>", Finish.STOP, "Add first.", Finish.STOP),
        ("<think><note>Draft.</note></think>Add first.", Finish.STOP, "Add first.", Finish.STOP),
        ("<think><note>Draft.</note>", Finish.LENGTH, "", Finish.LENGTH),
        ("<note>Add first.</note> I used the <note> tags.", Finish.STOP, "Add first.", Finish.STOP),
        ("Wrong. <note></note>", Finish.STOP, "", Finish.STOP),
    ],
)
def test_which_part_is_the_note(written, ended, note, finish):
    assert note_in(Sample(prompt_ids=(1,), ids=(2,), logprobs=(-1.0,), finish=ended, text=written)) == (note, finish)


def test_reasoning_that_finds_the_answer_reaches_no_replay(tmp_path):
    reasoning, tagged = "It-should-be-8675, and so on and on. ", "<note>Recount.</note>"
    model = scripted_model(tmp_path / "model", {"\n": [reasoning], reasoning: [tagged], tagged: [END]})
    data = write_rows(tmp_path / "d.jsonl", {"problem": "How many?", "answer": "8675"})
    changes = "steps=1", "problems_per_step=1", "method.group_size=2", "method.note_words=3", "grader=exact"
    run = train(tmp_path / "run", f"model.name={model}", f"data.train={data}", *changes, preset="smol")
    notes = list(api.notes(run))
    assert {(one.text, one.outcome, one.written) for one in notes} == {("Recount.", "no_gain", reasoning + tagged)}
    asked = stored_prompter(run).decode([one["prompt_ids"] for one in api.records(run, "replay")])
    assert asked
    assert all("Recount." in prompt and "8675" not in prompt for prompt in asked)
    assert not api.audit(run, "samples").failures
