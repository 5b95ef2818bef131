"""Plain numbers, read and compared exactly without sympy."""

import re
from dataclasses import dataclass
from fractions import Fraction

SIGNIFICANT_DIGITS = 6
"""A decimal needs this many to stand for a value that has no finite decimal form."""

_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# Only these units can tell two answers apart; any other trailing words are ignored.
_UNIT_NAMES = (
    "mm millimeter millimetre|cm centimeter centimetre|m meter metre|km kilometer kilometre|in inch inche"
    "|ft foot feet|yd yard|mi mile|mg milligram|g gram|kg kilogram|lb pound|oz ounce|ml milliliter millilitre"
    "|l liter litre|s sec second|min minute|h hr hour|day|week|month|year|am|pm|cent|dollar|mph|degree|radian"
)
_UNITS = {name: names for names in _UNIT_NAMES.split("|") for name in names.split()}
_NOT_UNITS = re.compile(
    r"\b(?:or|and|is|not|than|least|most|pi|sqrt|sin|cos|tan|log|factorial|squared|cubed|times|plus|minus|over"
    r"|halves|thirds?|fourths?|fifths?|tenths?|hundredths?|xyz|abc|[ei](?!\w))\b"
)
_TEXT_UNIT = re.compile(r"(?<=\S)\s?\\(?:text|textrm|mathrm|mbox)\s?\{([^{}\d]*)\}(?:\^\{?\d\}?)?$")
_BARE_UNIT = re.compile(r"(?<=[\d}])( ?)([a-zA-Z][a-zA-Z ./-]*)(?:\^\{?[23]\}?)?$")
_DEGREES = re.compile(r"(?:\^\s?\{?\\circ\}?|°|\\degree)\s?(?:[CF]$)?")
_PERCENT = re.compile(r"\s?(?:\\?%|\\text\{\s?(?:\\?%|percent)\}|percent)$")
_CURRENCY = re.compile(r"\\?[$€£¥₹]\s?")
_DIGITS = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)|\d+)"
_DECIMAL = re.compile(
    rf"(?P<digits>{_DIGITS}(?:\.\d*)?|\.\d+)"
    r"(?:(?:[eE]|\s?(?:\\times|\\cdot|\*)\s?10\^(?=\{|\d$))\{?(?P<power>[+-]?\d{1,3})\}?)?",
    re.A,
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar)\{(\d+)\}", re.A)
_FRACTION = re.compile(
    r"(?:(\d+) ?(?=\\)|(\d+) )?"
    rf"(?:\\frac ?(?:\{{ ?(-?{_DIGITS}) ?\}}|(\d)) ?(?:\{{ ?({_DIGITS}) ?\}}|(\d))"
    rf"|({_DIGITS}) ?/ ?({_DIGITS}))",
    re.A,
)


@dataclass(frozen=True)
class Number:
    value: Fraction
    percent: bool = False
    step: Fraction | None = None
    """The place value of the last digit, for a decimal long enough to be a rounded form."""


def split_unit(text: str) -> tuple[str, str]:
    """The text without its currency sign, degree sign and trailing unit; and that unit."""
    text = _DEGREES.sub("", _CURRENCY.sub("", text)).strip()
    if _PERCENT.search(text):
        return text, ""
    words: list[str] = []
    while (unit := _TEXT_UNIT.search(text)) and not _NOT_UNITS.search(unit[1]):
        text, words = text[: unit.start()].rstrip(" /"), [unit[1], *words]
    bare = _BARE_UNIT.search(text)
    if bare and not _NOT_UNITS.search(bare[2]):
        first = bare[2].replace(".", "").replace("/", " ").split()[0].lower()
        # "2m" and "2 ab" are products; "2 m", "2cm" and "2 apples" are quantities.
        if (first in _UNITS and (bare[1] or len(first) > 1)) or (bare[1] and len(first) > 2):
            text, words = text[: bare.start()], [bare[2], *words]
    return text, " ".join(" ".join(words).lower().replace(".", "").split())


def units_clash(one: str, other: str) -> bool:
    first, second = (_UNITS.get(unit) or _UNITS.get(unit.removesuffix("s")) for unit in (one, other))
    return bool(first and second and first != second)


def read(text: str, unit: str = "") -> Number | None:
    text, percent = _PERCENT.subn("", text)
    sign = -1 if text.startswith("-") else 1
    text = text[text.startswith(("-", "+")) :].strip()
    scale = sign * _SCALES.get(unit.partition(" ")[0], 1)
    if decimal := _DECIMAL.fullmatch(text):
        digits = re.sub("[, ]", "", decimal["digits"])
        power = Fraction(10) ** int(decimal["power"] or 0) * scale
        places = len(digits.partition(".")[2])
        long = places and len(digits.replace(".", "").lstrip("0")) >= SIGNIFICANT_DIGITS
        return Number(Fraction(digits) * power, bool(percent), abs(power) / 10**places if long else None)
    if repeating := _REPEATING.fullmatch(text):
        whole, fixed, period = repeating.groups()
        value = (int(whole + fixed or 0) + Fraction(int(period), 10 ** len(period) - 1)) / 10 ** len(fixed)
        return Number(value * scale, bool(percent))
    if fraction := _FRACTION.fullmatch(text):
        *whole_part, top, bottom = (int(re.sub("[, ]", "", part)) for part in fraction.groups() if part)
        return Number((sum(whole_part) + Fraction(top, bottom)) * scale, bool(percent)) if bottom else None
    return None


def equal(one: Number, other: Number) -> bool:
    """A percentage equals both its bare number and its fraction: 25% is 25 and 0.25."""
    if other.percent and not one.percent:
        one, other = other, one
    factors = (1, 100) if one.percent != other.percent else (1,)
    return any(
        one.value == other.value * factor
        or _rounds(other.value * factor, one.value, one.step)
        or _rounds(one.value / factor, other.value, other.step)
        for factor in factors
    )


def _rounds(exact: Fraction, decimal: Fraction, step: Fraction | None) -> bool:
    terminates = pow(10, exact.denominator.bit_length(), exact.denominator) == 0
    return step is not None and not terminates and abs(exact - decimal) < step
