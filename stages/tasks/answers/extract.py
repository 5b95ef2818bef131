"""The final answer of a response to a maths problem, as text."""

import re
from itertools import pairwise

from rshd.stages.tasks.answers import marks
from rshd.stages.tasks.answers.expressions import Term, expressions
from rshd.stages.tasks.answers.marks import MAX_ANSWER, Span, joins, last_run, unwrapped
from rshd.stages.tasks.answers.tokens import DECIMAL_COMMA, NUMERAL, Kind, tokenise

_NUMBER = rf"-?\\?[$€£¥₹]?{NUMERAL}"
_QUANTITY = re.compile(rf"{_NUMBER}(?: [a-z]{{3,}})?")
_DISPLAYED = r"\$\$(?P<dollars>.+?)\$\$|\\\[(?P<brackets>.+?)\\\]|\\\((?P<parentheses>.+?)\\\)"
# Two prices in a sentence are no formula: the closing sign may not be followed by a digit.
_INLINE = r"(?<![\\\d])\$(?P<inline>(?:\\\$|[^$\n])+?)(?<!\\)\$(?![\d<.]?\d|<)"
_TUPLE = r"(?P<tuple>(?<![a-zA-Z\d])[(\[]-?[\d./]+(?:, ?-?[\d./]+)+[)\]])"
_FORMULA = re.compile(rf"{_DISPLAYED}|{_INLINE}|{_TUPLE}|(?P<decimal>(?:(?<!\d)-)?{DECIMAL_COMMA}(?: ?%)?)", re.S)
_NUMERIC = r"[\dπ√¼-¾⅐-⅞]|\\pi\b"
_ENGLISH_WORD = r"(?<![\\a-zA-Z\d])(?!(?:sqrt|sin|cos|tan|log|exp)\b)(?:[a-zA-Z]{3,}|is|or|so|to|of|it|in|at)\b"
_OTHER_SCRIPT = r"(?=[^\W\d])[À-ɏ\u0400-\u1fff\u2e80-\ud7ff]|[Ά-ώ]{3}"
_PROSE = re.compile(f"{_ENGLISH_WORD}|{_OTHER_SCRIPT}")
_BETWEEN_DIGITS, _PARTS = re.compile(r"(?<=\d)\D+(?<![a-zA-Z])(?=\d)"), re.compile(f"=|{_ENGLISH_WORD}")
_ENVIRONMENT = re.compile(r"\\(?:begin|end)\{[^{}]*\}")
_DENIAL = re.compile(r"(?:\bnot|n['’]t|\bnever|\b(?:more|less|greater|fewer) than)[\s*]*(?:be )?(?:\\?[$(])?$")
_CALCULATION = re.compile(r"<<[^<>]*>>")
_REASON = re.compile(r" \((?!or\b)(?=[a-z]{2})|\b(?:since|because)\b")
# "2 apples + 3 apples = 5 apples", but not "x = 2 or x = 3".
_WORKING = re.compile(r"^(?!.*(?:,|\b(?:or|and)\b)).*(?:=|[+*×÷] ?$| - $)")
_LISTED_BELOW = re.compile(r"\n(?:[-*•] |or )?\$?(-?\d[\d./]{0,30})\$?[ ,]*(?:\n|$)")
_RIVAL = re.compile(r"(?:\$|\\\))?,? or (?:maybe |perhaps )?\$?(-?\d{1,30})\$?(?:\.?\s*$|\.\s|\n)")


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(_ENVIRONMENT.sub("", marks.IN_A_FONT.sub("", text))))


def final_answers(response: str) -> list[str]:
    """What the response finally offers: one answer, several offered together, or none."""
    boxed = marks.boxes(response)
    for stated in reversed(marks.statements(response, boxed)):
        # Words after a box mostly restate it, so they overrule it only as a correction or a bare number.
        bare = _QUANTITY.fullmatch(unwrapped(marks.first_sentence(stated.text)))
        if boxed and not bare and not marks.REVISION.search(response, boxed[-1].end, stated.start):
            continue
        if offered := _last_values("" if boxed else marks.revision(response, stated)) or _stated(response, stated):
            return offered
    if boxed:
        offered, rival = last_run(response, boxed), _RIVAL.match(response, boxed[-1].end)
        return [*offered, rival[1]] if rival and offered[-1].lstrip("-").isdigit() else offered
    if "\\boxed{" in response.replace("\\boxed{}", ""):
        # Cut off inside the box.
        return []
    if len(response) <= MAX_ANSWER and "\n" not in response.strip() and not is_prose(response):
        return [response]
    return _last_values(response[-MAX_ANSWER:])


def _values(text: str, start: int = 0) -> list[Span]:
    """The formulas that are set off as such, and the expressions with a digit in the prose from `start` on."""
    found = (Span(m.start(), m.end(), m[m.lastgroup or 0].strip()) for m in _FORMULA.finditer(text))
    # A bare number is read with the prose, which may go on to say "dozen".
    spans = [span for span in found if span.text and not re.fullmatch(_NUMBER, span.text)]
    for span in spans:
        text = text[: span.start] + ";" * (span.end - span.start) + text[span.end :]
    tokens = tokenise(text[start:]) if re.search(_NUMERIC, text[start:]) else []
    ordinals = [Term(at, at, ()) for at, token in enumerate(tokens) if token.kind is Kind.ORDINAL]
    for term in expressions(tokens) + ordinals:
        first, last = start + tokens[term.first].start, start + tokens[term.last].end
        # Neither the bullet of "- 5" nor the end of "It is 5!" is maths, and nor is the 2 of "CO2".
        source = re.sub(r"^[-+–] ", "", text[first:last])
        if re.search(_NUMERIC, source) and not re.match("[a-zA-Z]", text[first - 1 : first]):
            spans.append(Span(last - len(source), last, source.removesuffix("!")))
    return sorted(spans, key=lambda span: span.start)


def _denied(text: str, value: Span) -> bool:
    return bool(_DENIAL.search(text[max(0, value.start - 24) : value.start]))


def _last_values(text: str) -> list[str]:
    text = _CALCULATION.sub("", text)
    if text.rstrip().endswith("="):
        # Cut off before a result, which no earlier number can stand in for.
        return []
    # For speed, reading starts at the last words or equals sign that part one number from the next.
    gaps = reversed(list(_BETWEEN_DIGITS.finditer(text)))
    parting = (gap for gap in gaps if _PARTS.search(gap[0]) and not joins(gap[0]) and not _DENIAL.search(gap[0]))
    values = [value for value in _values(text, next((gap.start() for gap in parting), 0)) if not _denied(text, value)]
    # What stands before a bare equals sign is working, not a second answer.
    results = [value for value in values if not text[value.end :].lstrip().startswith("=")]
    return last_run(text, results)


def _stated(response: str, stated: Span) -> list[str]:
    sentence = _CALCULATION.sub("", marks.first_sentence(stated.text))
    if not is_prose(sentence):
        below = _LISTED_BELOW.match(response, stated.end)
        return [sentence, *(below.groups() if below else ())] if re.search(r"\w", sentence) else []
    sentence = _REASON.split(sentence)[0]
    values = _values(sentence)
    if not values:
        return []
    offered = [""] if _denied(sentence, values[0]) else [values[0].text]
    for before, value in pairwise(values):
        gap = sentence[before.end : value.start]
        if _WORKING.search(gap):
            offered[-1] = value.text
        elif joins(gap):
            offered.append(value.text)
        else:
            break
    return offered
