"""Maths answers. Plain numbers and words are decided here; the rest is left as pairs for sympy."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from rshd.stages.tasks.answers import numbers
from rshd.stages.tasks.answers.extract import final_answers, is_prose
from rshd.stages.tasks.answers.marks import MAX_ANSWER, boxes, folded, unwrapped, without_fonts
from rshd.stages.tasks.graders import exact
from rshd.stages.tasks.workers.process import unmetered

_SYMBOLS = {"−": "-", "–": "-", "×": "\\times ", "·": "\\cdot ", "÷": "/", "π": "\\pi ", "∞": "\\infty "}
_SYMBOLS |= {"≤": "\\le ", "≥": "\\ge ", "±": "\\pm ", "∪": "\\cup ", "⁄": "/"}
_REWRITES = (
    (r",\\! ?|\{,\}", ","),
    (r"(?<!\\)\\[,;: ]|~|\\q?quad\b", " "),
    (r"\\!|\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-zA-Z])|(?<!\\)\\[()\[\]]", ""),
    (r"(?<=\\\\)\[\d+\w\w\]|^ ?\\approx|(?<=\d)\^\{?\\(?:text|mathrm)\{(?:st|nd|rd|th)\}\}?", ""),
    (r"\\varnothing", r"\\emptyset"),
    (r"(\\(?:sin|cos|tan|cot|sec|csc)) ?(\()?(\d+)(?:°|\^\\circ|\^\{\\circ\})(?(2)\))", r"\1(\3\\pi/180)"),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\frac ?(\\[a-z]+)(?![a-z{])", r"\\frac{\1}"),
    (r"√ ?(\d+(?:\.\d+)?|[a-z])|√ ?\(([^()]*)\)", r"\\sqrt{\1\2}"),
    (r"(?<![\\a-zA-Z])(pi|sin|cos|tan|log|ln)\b", r"\\\1"),
    (r"\*\*", "^"),
    (r"\^(-?\d+)", r"^{\1}"),
    (r"_\{(\w+)\}", r"_\1"),
    (r"^\(([0-9A-F]+)\)(?=_\d)", r"\1"),
    (r"\s+", " "),
)
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_WHOLLY_TEXT = re.compile(r"\\(?:text\w*|math(?:bf|rm)|mbox) ?\{(.*)\}")
_WORD = re.compile(r"(?=.*[aeiouAEIOU])[a-zA-Z]{2,}")
# Dates, versions, clock times and digits set apart by spaces have no value to compare.
_CODE = re.compile(r"\d+(?:([-./])\d+)(?:\1\d+)+|\d+(?: \d+)+|\d+:\d\d(?::\d\d)?(?: ?[ap]\.?m\.?)?", re.I)
_PRODUCT = re.compile("[a-z]{2,3}")
_TUPLE = re.compile(r"\(.*,.*\)")
_BASE = re.compile(r"([0-9][0-9A-F.]*)_(\d+)")
_NAMED = re.compile(r"(?:[a-zA-Z]|\\[a-z]+)(?:_\w+)? ?= ?([^=,]+|[\d,.]+)")
_RESIDUE = re.compile(r"(?:[a-z] ?\\equiv ?)?(\d+) ?\\pmod ?\{?\d+\}?")
_NAMED_TUPLE = re.compile(r"\([a-zA-Z\\ ]+(?:,[a-zA-Z\\ ]+)+\) ?= ?([^=]+)")
_SEPARATOR = re.compile(r"[(\[{]|[)\]}]|,? ?(?:\\text ?\{ ?(?:and|or) ?\}|\b(?:and|or)\b)|[,;]")


class Kind(Enum):
    NUMBER = auto()
    EXPRESSION = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Answer:
    kind: Kind
    text: str
    """Tidied, and without a unit."""
    unit: str = ""
    number: numbers.Number | None = None


@lru_cache(maxsize=4096)
def read(text: str) -> Answer:
    if len(text) > MAX_ANSWER:
        return Answer(Kind.TEXT, text)
    text = _tidy(text)
    wrapped = _WHOLLY_TEXT.fullmatch(text)
    inner = _tidy(wrapped[1]) if wrapped and "\\text" not in wrapped[1] else text
    bare, unit = numbers.split_unit(inner)
    if number := numbers.read(bare, unit):
        return Answer(Kind.NUMBER, bare, unit, number)
    words = " ".join(without_fonts(inner).split())
    if (inner != text and "\\" not in inner) or is_prose(bare) or _WORD.fullmatch(words) or _CODE.fullmatch(words):
        return Answer(Kind.TEXT, words)
    return Answer(Kind.EXPRESSION, bare, unit) if bare.isascii() and bare else Answer(Kind.TEXT, words)


def _tidy(text: str) -> str:
    text = _SUPERSCRIPT.sub(lambda power: "^{" + power[0] + "}", unwrapped(text))
    text = unicodedata.normalize("NFKC", _VULGAR.sub(r" \g<0>", text)).translate(str.maketrans(_SYMBOLS))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text.strip(" ,;")


def _members(text: str) -> list[str]:
    """The items of a list that has no brackets around it."""
    if len(text) > MAX_ANSWER or read(text).kind is Kind.NUMBER:
        return [text]
    text = _tidy(text)
    items, depth, start = [], 0, 0
    for token in _SEPARATOR.finditer(text):
        if token[0] in "([{)]}":
            depth += 1 if token[0] in "([{" else -1
        elif depth == 0:
            items.append(text[start : token.start()].strip())
            start = token.end()
    return [*items, text[start:].strip()]


def _offered(reference: str, response: str, answers: list[str]) -> tuple[str, ...]:
    """The response's final answers, in the number that the reference suggests."""
    wanted = len(_members(reference))
    if wanted > 1 and len(answers) == 1 and len(_members(answers[0])) == 1:
        # Each root or part may have been boxed where it was found.
        boxed = list(dict.fromkeys(box.text for box in boxes(response)))
        if len(boxed) == wanted:
            answers = boxed
    return tuple(dict.fromkeys(answers))


def quick_verdict(reference: str, response: str) -> bool | tuple[str, ...]:
    """The verdict, or else the answers to hand to `full_verdict`."""
    final = final_answers(response)
    if final == [reference]:
        return True
    gold = read(reference)
    if gold.kind is Kind.TEXT and exact.accepts(gold.text, response):
        return True
    answers = _offered(reference, response, final)
    verdict = _matches(reference, answers, symbolic=False)
    return answers if verdict is None else verdict


def full_verdict(reference: str, answers: tuple[str, ...]) -> bool:
    """May hang, so it is called in a worker."""
    return bool(_matches(reference, answers, symbolic=True))


def _matches(reference: str, answers: tuple[str, ...], *, symbolic: bool) -> bool | None:
    if not answers:
        return False
    if len(answers) == 1 and _same_text(read(reference), read(answers[0])):
        return True
    golds = _members(reference)
    items = [item for answer in answers for item in _members(answer)]
    if len(golds) != len(items) and any(sign in " ".join([*golds, *items]) for sign in ("\\pm", "\\{", "\\cup")):
        return _equal(read(reference), read(", ".join(answers)), symbolic=symbolic, as_sets=True)
    if len(golds) == 1 and len(answers) == 1 and len(items) > 1 and _TUPLE.fullmatch(read(reference).text):
        return _equal(read(reference), read(f"({', '.join(items)})"), symbolic=symbolic)
    if len(golds) > 1 and len(golds) != len(items):
        return False
    # Every item must be wanted, and every wanted item given; the order is free.
    table = [[_equal(read(gold), read(item), symbolic=symbolic) for gold in golds] for item in items]
    lines = [*table, *zip(*table, strict=True)]
    if any(all(cell is False for cell in line) for line in lines):
        return False
    if any(None in line for line in table):
        return None
    # A repeated item must be repeated as often.
    return len(golds) == 1 or all(sum(map(bool, row)) == table.count(row) for row in table)


def _same_text(gold: Answer, answer: Answer) -> bool:
    if gold.kind is Kind.NUMBER or answer.kind is Kind.NUMBER:
        return False
    if Kind.TEXT in (gold.kind, answer.kind):
        one, other = (re.sub(r"^\((\w)\)$|(?<=[ap])\.(?=m)", r"\1", folded(a.text)) for a in (gold, answer))
        return re.sub(r"(?<!\d) | (?!\d)", "", one) == re.sub(r"(?<!\d) | (?!\d)", "", other)
    return gold.text.replace(" ", "") == answer.text.replace(" ", "") and gold.unit == answer.unit


def _equal(gold: Answer, answer: Answer, *, symbolic: bool, as_sets: bool = False) -> bool | None:
    if numbers.units_clash(gold.unit, answer.unit):
        return False
    if gold.number and answer.number:
        return numbers.equal(gold.number, answer.number)
    if _same_text(gold, answer):
        return True
    if gold.number and (named := _NAMED.fullmatch(answer.text)):
        return _equal(gold, read(named[1]), symbolic=symbolic)
    if gold.number and (residue := _RESIDUE.fullmatch(answer.text)):
        return _equal(gold, read(residue[1]), symbolic=symbolic)
    if answer.number and (named := _NAMED.fullmatch(gold.text)):
        return _equal(read(named[1]), answer, symbolic=symbolic)
    if named := _NAMED_TUPLE.fullmatch(answer.text):
        return _equal(gold, read(named[1]), symbolic=symbolic)
    if named := _NAMED_TUPLE.fullmatch(gold.text):
        return _equal(read(named[1]), answer, symbolic=symbolic)
    if based := _BASE.fullmatch(gold.text):
        # The problem names the base, so the digits alone will do.
        return answer.text == based[1]
    if based := _BASE.fullmatch(answer.text):
        return gold.text == based[1]
    words = [side.text for side in (gold, answer) if side.kind is Kind.TEXT]
    # Beside a formula, "ab" is a product. Beside another word it never is, or "no" would equal "on".
    if words and not as_sets and (len(words) > 1 or not _PRODUCT.fullmatch(words[0])):
        return False
    if max(len(gold.text), len(answer.text)) > MAX_ANSWER:
        return False
    if not symbolic:
        return None
    with unmetered():
        from rshd.stages.tasks.answers import symbolic as algebra

        algebra.warm_up()
    return algebra.equal(gold.text, answer.text)
