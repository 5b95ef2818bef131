"""Text cut into numerals, variables, signs and words."""

import re
from dataclasses import dataclass
from enum import StrEnum, auto
from operator import truediv

from rshd.stages.tasks.answers.arithmetic import Values, apply, number, symbol
from rshd.stages.tasks.answers.plain import plain
from rshd.stages.tasks.answers.spelled import in_digits


class Kind(StrEnum):
    NUMBER = auto()
    VARIABLE = auto()
    CONSTANT = auto()
    FUNCTION = auto()
    FRAC = auto()
    SIGN = auto()
    TIMES = auto()
    OVER = auto()
    POWER = auto()
    POSTFIX = auto()
    OPEN = auto()
    CLOSE = auto()
    ORDINAL = auto()
    WORD = auto()
    STOP = auto()
    MARK = auto()


@dataclass(frozen=True, slots=True)
class Token:
    kind: Kind
    text: str
    start: int
    end: int
    """`start` and `end` index the original text."""
    spaced: bool
    """White space comes before it."""
    values: Values = ()


SCALES = {"dozen": 12, "hundred": 100, "k": 10**3, "K": 10**3, "thousand": 10**3, "M": 10**6}
SCALES |= {"million": 10**6, "billion": 10**9}
GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:_\d{3})+|(?:,\d\d)+,\d{3}|(?:\.\d{3}){2,})"
NUMERAL = (
    r"(?:(?P<whole>\d{1,9})(?: and | )(?P<top>\d{1,9})/(?P<bottom>\d{1,9})(?!\d|\.\d)"
    rf"|(?P<digits>(?:{GROUPED}(?!\d)|\d{{1,200}})(?:\.\d{{1,200}})?|(?<![\w.)])\.\d{{1,200}})"
    r"(?P<exponent>[eE][-+]?\d{1,3}(?!\d))?)"
    r"(?:(?P<scale>[KM]|k(?! ?[-+*/^=])| (?:dozen|hundred|thousand|[mb]illion))\b)?"
)
SUBSCRIPT = r"(?:_(?:\{[^{}]{1,12}\}|\d+|[a-z]\b))"
UNIT = r"[msghlNJWVAKLCFTHMΩ]"
PATTERNS = {
    Kind.ORDINAL: r"\d{1,9}(?:st|nd|rd|th)\b",
    Kind.NUMBER: rf"(?:{NUMERAL}){SUBSCRIPT}?",
    Kind.CONSTANT: r"(?:pi|infinity|inf)(?![a-z])",
    Kind.FUNCTION: r"(?:sqrt|cbrt|(?:arc)?(?:sin|cos|tan)|cot|sec(?= ?\(| [a-z]\b)|csc|ln|log|exp)(?![a-z_])",
    Kind.FRAC: r"frac\b",
    Kind.TIMES: r"\*|(?<=\d )choose(?= \d)",
    Kind.VARIABLE: (
        rf"(?!(?<=\d ){UNIT}\b|(?<![\d+*/^=])[aI] [a-zA-Z\d]|(?<=\d )[ap]\.m|i\.e\.|e\.g\.)"
        rf"(?:theta|alpha|beta|[a-zA-Z])(?:{SUBSCRIPT}|(?![^\W\d]|'[a-z]))"
        # Letters run together are a product: 4ac, xy.
        r"|(?!cab\b)[abc](?=[abc]{1,2}\b)|[xyz](?=[xyz]{1,2}\b)|[abmk](?=x\b)"
    ),
    Kind.WORD: rf"[^\W\d_]+(?:'[a-z]+|{SUBSCRIPT})?",
    Kind.SIGN: r"[-+±]",
    Kind.OVER: r"/|(?<=\d):(?=\d)",
    Kind.POWER: r"\^",
    Kind.POSTFIX: r"%|(?<=[\d )])!",
    Kind.OPEN: r"[({\[]",
    Kind.CLOSE: r"[)}\]]",
    Kind.STOP: r"[.;!?\n]",
    Kind.MARK: r"[^\s_]",
}
TOKEN = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items())


def _unscaled(match: re.Match[str]) -> Values:
    if match["whole"]:
        parts = apply(truediv, (number(match["top"]),), (number(match["bottom"]),))
        return tuple(number(match["whole"]) + part for part in parts)
    digits = re.sub(r"[, '_]", "", match["digits"])
    if digits.count(".") > 1:
        return (number(digits.replace(".", "")),)
    value = number("0" + digits + (match["exponent"] or ""))
    if " " in match["digits"]:
        # "12 500" may be two numbers after all.
        return (value, *(number(part) for part in match["digits"].split()[:2]))
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
        # Much of Europe writes 12,500 as 12.500.
        return (value, number(digits.replace(".", "")))
    return (value,)


def _numeral(match: re.Match[str]) -> Values:
    values = _unscaled(match)
    if not match["scale"]:
        return values
    scaled = tuple(value * SCALES[match["scale"].strip()] for value in values[:1])
    # The bare value stays: the problem may ask "how many million?", and 292K may be kelvin.
    return scaled if re.fullmatch(r"\dk", match[0]) else scaled + values[:1]


def tokenise(original: str) -> list[Token]:
    traced = in_digits(plain(original))
    tokens = []
    for match in re.finditer(TOKEN, traced.text):
        kind, text, at = Kind(match.lastgroup or ""), match[0], match.start()
        values: Values = ()
        if kind is Kind.NUMBER:
            values = _numeral(match)
        elif kind is Kind.ORDINAL:
            values = (number(text[:-2]),)
        elif kind is Kind.CONSTANT:
            values = (symbol("pi" if text == "pi" else "infinity"),)
        elif kind is Kind.VARIABLE:
            values = (symbol(re.sub("[{}]", "", text)),)
        start, end = traced.origins[at][0], traced.origins[match.end() - 1][1]
        tokens.append(Token(kind, text, start, end, traced.text[at - 1 : at].isspace(), values))
    return tokens
