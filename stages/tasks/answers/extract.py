"""The final answer of a response to a maths problem, as text."""

import re
from itertools import pairwise

from rshd.stages.tasks.answers.marks import (
    MAX_ANSWER,
    REVISION,
    Span,
    boxes,
    first_sentence,
    joins,
    last_run,
    revision,
    statements,
    unwrapped,
)

_NUMBER = r"\\?[$€£¥₹]?(?:\d{1,3}(?:(?:,|\{,\})\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][+-]?\d+)?"
_BARE_NUMBER = re.compile(rf"-?{_NUMBER}")
_TERM = rf"(?:{_NUMBER}(?: \d+/\d+)?|\\[a-zA-Z]+(?:\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}})+|\\pi\b|[π√])"
_VALUE = re.compile(
    r"\$\$(?P<a>.+?)\$\$|\\\[(?P<b>.+?)\\\]|\\\((?P<c>.+?)\\\)"
    # Two prices in a sentence are no formula: the closing sign may not be followed by a digit.
    r"|(?<![\\\d])\$(?P<d>(?:\\\$|[^$\n])+?)(?<!\\)\$(?![\d<.]?\d|<)"
    r"|(?P<f>(?<!\w)[(\[]-?[\d./]+(?:, ?-?[\d./]+)+[)\]])"
    rf"|(?P<e>(?<![\w.^])[-−]?{_TERM}(?:(?: ?[-+*/×÷^:] ?-?|(?=[\\π√])|(?<=√)){_TERM})*"
    r"(?:!(?=\S)| ?\\?%| percent\b| (?:hundred|thousand|[mb]illion)\b|[a-z]\b)?)",
    re.S,
)
_PROSE = re.compile(r"(?<![\\a-zA-Z\d])(?!(?:sqrt|sin|cos|tan|log|exp)\b)(?:[a-zA-Z]{3,}|is|or|so|to|of|it|in|at)\b")
_BRACED_NAME = re.compile(r"\\(?:begin|end|text\w*|mathrm|mbox|operatorname)\s?\{[^{}]*\}")
_DENIAL = re.compile(r"(?:\bnot|n['’]t|\bnever|\b(?:more|less|greater|fewer) than)[\s*]*(?:be )?$")
_CALCULATION = re.compile(r"<<[^<>]*>>")
_REASON = re.compile(r" \((?!or\b)(?=[a-z]{2})|\b(?:since|because)\b")
# "2 apples + 3 apples = 5 apples", but not "x = 2 or x = 3".
_WORKING = re.compile(r"^(?!.*(?:,|\b(?:or|and)\b)).*(?:=|[+*×÷] ?$| - $)")
_RIVAL = re.compile(r"(?:\$|\\\))?,? or (?:maybe |perhaps )?\$?(-?\d{1,30})\$?(?:\.?\s*$|\.\s|\n)")


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(_BRACED_NAME.sub("", text)))


def final_answers(response: str) -> list[str]:
    """What the response finally offers: one answer, several offered together, or none."""
    boxed = boxes(response)
    for stated in reversed(statements(response, boxed[-1].end if boxed else 0)):
        offered = _stated(response, stated, directly=bool(boxed))
        # Words after a box mostly restate it, so they overrule it only as a correction or a bare number.
        if offered and (
            not boxed
            or REVISION.search(response, boxed[-1].end, stated.start)
            or _BARE_NUMBER.fullmatch(unwrapped(offered[0]))
        ):
            return offered
    if boxed:
        return _boxed(response, boxed)
    if "\\boxed{" in response.replace("\\boxed{}", ""):
        # Cut off inside the box.
        return []
    if len(response) <= MAX_ANSWER and "\n" not in response.strip() and not is_prose(response):
        return [response]
    return _last_values(response[-MAX_ANSWER:])


def _values(text: str) -> list[Span]:
    spans = [Span(m.start(), m.end(), m[m.lastgroup or 0].strip()) for m in _VALUE.finditer(text)]
    return [span for span in spans if span.text]


def _denied(text: str, value: Span) -> bool:
    return bool(_DENIAL.search(text[max(0, value.start - 24) : value.start]))


def _last_values(text: str) -> list[str]:
    text = _CALCULATION.sub("", text)
    if text.rstrip().endswith("="):
        # Cut off before a result, which no earlier number can stand in for.
        return []
    values = [value for value in _values(text) if not _denied(text, value)]
    # What stands before a bare equals sign is working, not a second answer.
    results = [value for value in values if not text[value.end :].lstrip().startswith("=")]
    return last_run(text, results)


def _boxed(response: str, boxed: list[Span]) -> list[str]:
    offered = last_run(response, boxed)
    rival = _RIVAL.match(response, boxed[-1].end) if offered[-1].lstrip("-").isdigit() else None
    return [*offered, rival[1]] if rival else offered


def _stated(response: str, stated: Span, *, directly: bool) -> list[str]:
    if not directly and (later := _last_values(revision(response, stated))):
        return later
    sentence = _CALCULATION.sub("", first_sentence(stated.text))
    if not is_prose(sentence):
        below = _listed_below(response[stated.end : stated.end + MAX_ANSWER])
        return [sentence, *below] if re.search(r"\w", sentence) else []
    sentence = _REASON.split(sentence)[0]
    values = _values(sentence)
    if not values or (directly and unwrapped(sentence[: values[0].start]).strip("*")):
        return []
    offered = [""] if _denied(sentence, values[0]) else [values[0].text]
    for before, value in pairwise(values):
        gap = sentence[before.end : value.start]
        if joins(gap) and not _WORKING.search(gap):
            offered.append(value.text)
        elif _WORKING.search(gap):
            offered[-1] = value.text
        else:
            break
    return offered


def _listed_below(after: str) -> list[str]:
    """Further candidates on the next line, as in a bulleted list."""
    line = after.removeprefix("\n").partition("\n")[0]
    values = _values(line)
    if values and joins(line[: values[0].start]) and not line[values[0].end :].strip(" .,*"):
        return [values[0].text]
    return []
