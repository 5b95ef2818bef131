"""Text cut into numerals, variables, signs and words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from fractions import Fraction
from operator import mul

from rshd.stages.tasks.answers.arithmetic import Number, Values, apply, context, inexact, symbol
from rshd.stages.tasks.answers.plain import TRIGONOMETRIC, plain
from rshd.stages.tasks.answers.spelled import in_digits


class Kind(StrEnum):
    NUMBER = auto()
    VARIABLE = auto()
    CONSTANT = auto()
    FUNCTION = auto()
    FRAC = auto()
    """Or another function of two arguments."""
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
    start: int = 0
    end: int = 0
    """`start` and `end` index the original text."""
    spaced: bool = False
    """White space comes before it."""
    values: Values = ()
    upright: bool = False
    """LaTeX sets it as text, as it does a unit."""


SCALES = {"dozen": 12, "hundred": 100, "k": 10**3, "K": 10**3, "thousand": 10**3, "万": 10**4, "萬": 10**4}
SCALES |= {"lakh": 10**5, "M": 10**6, "million": 10**6, "crore": 10**7, "亿": 10**8, "億": 10**8}
SCALES |= {"billion": 10**9, "trillion": 10**12}
SCALE = rf"(?:[KM]|k(?! ?[-+*/^=])|[ -]?(?i:{'|'.join(name for name in SCALES if name[1:])})s?)\b| ?[万萬亿億]"
# Thousands set off by commas, spaces, apostrophes, underscores or points; and India's 1,25,000.
GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:_\d{3})+|(?:\.\d{3}){2,}|(?:,\d\d)+,\d{3})(?!\d)"
DIGITS = r"\d{1,400}"
DECIMAL = rf"(?P<digits>(?:{GROUPED}|{DIGITS})(?:\.{DIGITS})?|(?<![a-zA-Z\d.)])\.{DIGITS})"
MIXED = r"(?P<whole>\d{1,9})(?: and | )(?P<part>\d{1,9}/[1-9]\d{0,8})(?!\d|\.\d)"
NUMERAL = rf"(?:{MIXED}|{DECIMAL}(?P<exponent>[eE][-+]?\d{{1,3}}(?!\d))?)(?P<scale>{SCALE})?"
# 3,5 and 1.234,50 may be decimals. Only the context can tell them from a list, so no token holds one.
DECIMAL_COMMA = (
    r"(?<![\d,.])(?P<units>[1-9]\d{0,2}(?:(?:[. ]|\\,)\d{3}){1,9}|\d{1,9})(?:,|\{,\})"
    r"(?P<decimals>(?:(?<=\b0,)|(?!\d{3}(?!\d)))\d{1,30})(?![,.]?\d)"
)
ROUNDED = r"-?([\d,]*\.\d+|\d+(?=%))(?:%|(?:[eE]|\*10\^)[-+]?\d+)?"
SUBSCRIPT = r"(?:_(?:\{[^{}]{1,12}\}|\d{1,9}|[a-z]\b))"
UNIT_LETTER = r"(?<=\d )[msghlNJWVAKLCFTHMΩ]\b"
ARTICLE_OR_PRONOUN = r"(?<![\d+*/^=])[aI] [a-zA-Z\d]"
STARTS_A_WORD = r"[a-zA-Z]\.[a-zA-Z]\b|(?<= )[a-zA-Z]-(?!sqrt)[a-z]{4}"  # p.m., t-shirts
LETTER = rf"(?!{UNIT_LETTER}|{ARTICLE_OR_PRONOUN}|{STARTS_A_WORD})[a-zA-Zα-ω](?:{SUBSCRIPT}|(?![^\W\d]|'[a-z]))"
LETTER_OF_A_PRODUCT = r"(?!cab\b)[abc](?=[abc]{1,2}\b)|[xyz](?=[xyz]{1,2}\b)|[abmk](?=x\b)"  # 4ac, xy
NOT_SECONDS = r"(?!sec(?! ?[(^{]| (?:[a-z]|frac)\b))"
FUNCTION = rf"(?:sqrt|(?:arc)?{TRIGONOMETRIC}h?|ln|log|exp)"
PATTERNS = {
    Kind.ORDINAL: r"\d{1,9}(?:st|nd|rd|th)\b",
    Kind.NUMBER: rf"{NUMERAL}(?P<base>{SUBSCRIPT})?",
    Kind.CONSTANT: r"(?:pi|infinity|inf)(?![a-z])",
    Kind.FUNCTION: rf"{NOT_SECONDS}{FUNCTION}(?![a-z_])|(?:abs|floor|ceil)(?=\()",
    Kind.FRAC: r"(?:frac|binom|nthroot|logbase)\b",
    Kind.TIMES: r"\*|(?<=[\d)] )choose(?= [\d(])",
    Kind.VARIABLE: rf"{LETTER}|{LETTER_OF_A_PRODUCT}",
    Kind.WORD: rf"[^\W\d_]+(?:'[a-z]+|{SUBSCRIPT})?",
    Kind.SIGN: r"[-+±]",
    Kind.OVER: r"/|(?<=\d):(?=\d)",
    Kind.POWER: r"\^",
    Kind.POSTFIX: r"%|(?<=[\d )n])!",
    Kind.OPEN: r"[({\[]",
    Kind.CLOSE: r"[)}\]]",
    Kind.STOP: r"[.;!?\n]",
    Kind.MARK: r"[^\s_]",
}
TOKEN = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in PATTERNS.items())


def _unscaled(match: re.Match[str]) -> Values:
    if match["whole"]:
        return (int(match["whole"]) + Fraction(match["part"]),)
    digits = re.sub(r"[, '_]", "", match["digits"])
    if len(digits) > 1000:
        return (context().nan,)
    if digits.count(".") > 1:
        return (Fraction(digits.replace(".", "")),)
    value = Fraction(digits + (match["exponent"] or ""))
    if " " in match["digits"]:
        # "12 500" may be two numbers after all.
        return (value, *map(Fraction, match["digits"].split()[:2]))
    # Much of Europe writes 12,500 as 12.500.
    return (value, value * 1000) if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits) else (value,)


def _numeral(match: re.Match[str]) -> Values:
    """A scale or a base changes the value. The bare one follows: the problem may ask "how many million?"."""
    values = _unscaled(match)
    if match["base"]:
        base = match["base"].strip("_{ }")
        return apply(lambda _: Fraction(int(match["digits"] or "", int(base))), values[:1]) + values[:1]
    if scale := (match["scale"] or "").strip(" -"):
        scaled = apply(mul, values[:1], (Fraction(SCALES.get(scale) or SCALES[scale.casefold().removesuffix("s")]),))
        return scaled if re.fullmatch(r"\dk", match[0]) else scaled + values[:1]
    return values


def tokenise(original: str) -> list[Token]:
    traced = in_digits(plain(original))
    tokens = []
    for match in re.finditer(TOKEN, traced.text):
        kind, at = Kind(match.lastgroup or ""), match.start()
        text = re.sub("[{ }]", "", match[0]) if "_" in match[0] else match[0]
        values: Values = ()
        if kind is Kind.NUMBER:
            values = _numeral(match)
        elif kind is Kind.ORDINAL:
            values = (Fraction(text[:-2]),)
        elif kind in (Kind.CONSTANT, Kind.VARIABLE):
            values = (symbol(text),)
        start, end = traced.origins[at][0], traced.origins[match.end() - 1][1]
        upright = original.startswith(("\\text", "\\mathrm", "\\mbox"), start)
        tokens.append(Token(kind, text, start, end, traced.text[at - 1 : at].isspace(), values, upright))
    return tokens


def with_decimal_points(text: str) -> str:
    return re.sub(DECIMAL_COMMA, lambda m: re.sub(r"\D", "", m["units"]) + "." + m["decimals"], text)


def last_place(tokens: Sequence[Token], value: Number, least: int) -> Number | None:
    """One unit of the last digit, if they spell a decimal or a percentage of at least so many significant digits."""
    text = "".join(token.text for token in tokens if token.text not in "({})")
    decimal = re.fullmatch(ROUNDED, text)
    digits = re.sub(r"\D", "", decimal[1]).lstrip("0") if decimal else ""
    return abs(inexact(value)) / int(digits) if least <= len(digits) <= 1000 else None
