"""The final answer must be the reference, up to white space, case and a closing full stop."""

from rshd.stages.tasks.answers.marks import boxes, first_sentence, folded, last_run, statements


def accepts(reference: str, response: str) -> bool:
    wanted = folded(reference)
    if folded(response) == wanted:
        return True
    boxed = boxes(response)
    stated = statements(response, boxed)
    if not stated:
        return bool(boxed) and all(folded(text) == wanted for text in last_run(response, boxed))
    last = stated[-1]
    # The last reading is for references of several lines.
    readings = (last.text, first_sentence(last.text), last.text + response[last.end :])
    return any(folded(reading) == wanted for reading in readings)
