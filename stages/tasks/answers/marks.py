"""Where a text marks its final answer: a box, `####`, or words such as "the answer is".

This runs outside the workers' time bound, so every pattern is linear or sees a bounded window.
"""

import re
import unicodedata
from dataclasses import dataclass

from rshd.stages.tasks.answers.plain import FONT

MAX_ANSWER = 1000
"""Characters. A longer final answer is never parsed."""
MAX_MARKS = 64
"""Marks looked at, counting back from the end."""

_THOUGHT = r"(?:seed:)?think(?:ing)?|thoughts?|reasoning|scratchpad"
_OPENS_THOUGHT, _CLOSES_THOUGHT = (
    rf"(?:\|{edge}_of_thought\||{slash}(?:{_THOUGHT}))[>▷]|{slash}THINK\]"
    for edge, slash in (("begin", ""), ("end", "/"))
)
_THOUGHT_TAG = re.compile(rf"[<◁\[](?i:(?P<opens>{_OPENS_THOUGHT})|{_CLOSES_THOUGHT})")
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s{0,8}")
_BRACE = re.compile(r"\\.|[{}]", re.S)
_BARE_BOX = re.compile(r"[^\s$]+")
_ANSWER = r"\banswers?(?: to (?:the|this|your) \w{1,12})?[*_ ]{0,4}"
_IS = r"(?:[:：=]|(?:is|are|(?:should|must|would|will) be)\b(?:[*_ ]{0,3}:)?)"
# The look-ahead is only for speed.
_MARKER = re.compile(rf"(?=[#<aAfF])(?:####(?!#)|^A:|<answer>|(?i:{_ANSWER}{_IS}|\bfinal answer[*_ ]{{0,4}}$))", re.M)
_LEAD = re.compile(r"(?:\s|:|\*\*(?=\s))*")
_DISPLAY = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$", re.S)
_SENTENCE_END = re.compile(r"(?<=[.。])(?<!\.\.)\s+(?![a-z\d])")
_HEADING = re.compile(r"\**(?:\d+[.)]\s+\**[A-Za-z]|(?i:step|case|part)\b)")
_CHECK = re.compile(r"\b(?:check|verif|confirm|test)\w*", re.I)
_NOT_FINAL = re.compile(
    r"\b(?:other|remaining|wrong|incorrect|tempting|common|mistaken|plausible|check\w*(?: \w+)?) $", re.I
)
_SUPPOSING = re.compile(r"\b(?:if|had|otherwise|unless)\b[^.\n]*$", re.I)
_COMMENT = re.compile(r"(?:indeed |also )?(?:correct|right|valid|verified|confirmed|consistent|well)\b")
_OR = re.compile(r"\b(?:or|alternatively),? (?:(?:maybe|perhaps|else|the|final) )*$", re.I)
REVISION = re.compile(r"\b(?:wait|actually|i mean|correction|oops|sorry)\b", re.I)
IN_A_FONT = re.compile(rf"{FONT}\s?\{{([^{{}}]*)\}}")
_RETRACTS = r"\b(?:no|not|mistake|error|wrong|incorrect|correct\w*|rather|instead|mean)\b"
_CORRECTION = re.compile(rf"{REVISION.pattern}|{_RETRACTS}|\\(?:approx|to|Rightarrow|implies)\b", re.I)
_HEDGE = re.compile(r"\b(?:or|alternatively|maybe|perhaps|possibly|(?:could|might|may) (?:also )?be)\b", re.I)
_FILLER = re.compile(r"\\[a-zA-Z]+|\b(?:and|[a-zA-Z](?:_\w)?|\d{1,2}[.)])(?!\w)|[\W_]")
_DELIMITERS = (("**", "**"), ("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]"), ("`", "`"), ('"', '"'))


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    text: str


def without_thoughts(response: str) -> str:
    """Nothing is left if a thought never closes. One that only closes was opened by the chat template."""
    said: list[str] = []
    start, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(response):
        if not thinking:
            said = [*said, response[start : tag.start()]] if tag["opens"] else []
        start, thinking = tag.end(), bool(tag["opens"])
    return "" if thinking else "\n".join([*said, response[start:]])


def boxes(text: str) -> list[Span]:
    """Closed, non-empty boxes, in order. Of nested boxes the innermost counts."""
    found: list[Span] = []
    for box in reversed(list(_BOX.finditer(text))[-MAX_MARKS:]):
        span = _box_at(text, box.start(), box.end())
        if span and span.text and not (found and span.end > found[-1].start):
            found.append(span)
    return found[::-1]


def _box_at(text: str, start: int, opening: int) -> Span | None:
    limit = opening + 4 * MAX_ANSWER
    if not text.startswith("{", opening):
        bare = _BARE_BOX.match(text, opening, limit)
        return Span(start, bare.end(), bare[0]) if bare and not bare[0].isalpha() else None
    depth = 0
    for brace in _BRACE.finditer(text, opening, limit):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return Span(start, brace.end(), text[opening + 1 : brace.start()].strip())
    return None


def statements(text: str, boxed: list[Span]) -> list[Span]:
    """The line, or displayed formula, that follows each marker after the last box, in order."""
    found: list[Span] = []
    after = boxed[-1].end if boxed else 0
    for marker in list(_MARKER.finditer(text, after))[-MAX_MARKS:]:
        window = text[marker.end() : marker.end() + MAX_ANSWER + 1].partition("</answer>")[0]
        start = len(window) - len(_LEAD.sub("", window, count=1))
        display = _DISPLAY.match(window, start)
        line = (display[0] if display else window[start:].partition("\n")[0]).rstrip()
        before = text[max(0, marker.start() - 24) : marker.start()]
        heading = marker[0] == "####" and _HEADING.match(line)
        supposed = "would" in marker[0] and _SUPPOSING.search(text, max(0, marker.start() - 200), marker.start())
        remark = (after or found) and (supposed or _COMMENT.match(line) or before.lower().endswith(("this ", "that ")))
        if not line or heading or remark or _NOT_FINAL.search(before):
            continue
        end = marker.end() + start + len(line)
        if found and _OR.search(before):
            line = f"{found.pop().text[:MAX_ANSWER]} or {line}"
        found.append(Span(marker.start(), end, line))
    return found


def revision(text: str, stated: Span) -> str:
    """What follows a "wait" or "actually" soon after a stated answer, unless that only checks it."""
    following = stated.text + text[stated.end : stated.end + MAX_ANSWER]
    cue = REVISION.search(following)
    return following[cue.end() :] if cue and not _CHECK.search(following, cue.end()) else ""


def joins(gap: str) -> bool:
    """Whether the text between two answers makes them a list, as opposed to a correction or a new thought."""
    return len(gap) <= 80 and not _CORRECTION.search(gap) and bool(_HEDGE.search(gap) or not _FILLER.sub("", gap))


def last_run(text: str, spans: list[Span]) -> list[str]:
    """The last span, with those before it that are offered together with it."""
    first = len(spans) - 1
    while first > 0 and joins(text[spans[first - 1].end : spans[first].start]):
        first -= 1
    return [span.text for span in spans[first:]]


def first_sentence(line: str) -> str:
    """The line up to its first full stop, unless what follows offers another answer."""
    first, *rest = _SENTENCE_END.split(line, maxsplit=1)
    return line if rest and _HEDGE.search(rest[0][:20]) else first


def unwrapped(text: str) -> str:
    """Without the maths delimiters, bold marks, quotes and full stop around it."""
    for _ in range(4):
        text = text.strip().removesuffix(".").removesuffix("。").strip()
        for opening, closing in _DELIMITERS:
            inner = text[len(opening) : -len(closing)]
            if text.startswith(opening) and text.endswith(closing) and inner.strip():
                if closing not in inner.replace("\\$", ""):
                    text = inner
                break
        else:
            break
    # Bold that opened before the marker, as in "**Answer: 5**".
    return text.removesuffix("**").removesuffix(".").strip() if text.count("**") == 1 else text


def without_fonts(text: str) -> str:
    return IN_A_FONT.sub(r"\1", IN_A_FONT.sub(r"\1", text))


def tidied(text: str) -> str:
    """With single spaces, no fonts, no wrapping and no closing full stop."""
    words = unwrapped(without_fonts(unwrapped(text))).replace("\\ ", " ") or text
    return " ".join(unicodedata.normalize("NFC", words).split())


def folded(text: str) -> str:
    """The form in which texts are compared."""
    return tidied(text).casefold()


def marked_answer(solution: str) -> str | None:
    """The answer that a worked solution marks with `####` or a box."""
    _, hashes, tail = solution.rpartition("####")
    if hashes and tail.strip() and "\n" not in tail.strip() and not _BOX.search(tail):
        return tail.strip()
    found = boxes(solution)
    return ", ".join(dict.fromkeys(last_run(solution, found))) if found else None
