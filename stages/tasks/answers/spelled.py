"""Numbers and operators that are written in English words, rewritten as digits and signs."""

import re

from text_to_num import alpha2digit

from rshd.stages.tasks.answers.plain import Rule, Traced

CARDINAL = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|"
    r"(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
SCALE = r"hundred|thousand|million|billion"
SCALE_NAMES = {"1000": "thousand", "1000000": "million", "1000000000": "billion"}
ORDINAL = rf"first|second|(?:third|fifth|eighth|ninth|twelfth|[a-z]{{3,5}}tieth|(?:{CARDINAL}|{SCALE})th)s?"
WORD = rf"(?:{CARDINAL}|{SCALE}|{ORDINAL})\b"
BETWEEN_WORDS = r"[ -]|[ -]and[ -]| point |(?<=thousand), |(?<=illion), "
# The look-ahead is only for speed. A scale after digits ("1.2 million") belongs to the numeral.
SPELLED_NUMBER = rf"(?i)\b(?=[zotfsenhmb])(?!(?<=\d )(?:{SCALE})\b){WORD}(?:(?:{BETWEEN_WORDS}){WORD}){{0,24}}"
PARTS = {"half": 2, "halves": 2, "quarter": 4, "quarters": 4}
# fmt: off
OPERATORS = {
    "plus or minus": "±", "plus": "+", "added to": "+", "minus": "-", "take away": "-", "times": "*",
    "multiplied by": "*", "divided by": "/", "to the power of": "^", "to the power": "^", "root": " sqrt ",
}
# fmt: on
SUFFIXES = {"squared": "^2", "cubed": "^3", "factorial": "!", "percent": "%", "per cent": "%"}
BEFORE_OPERAND = r"(?= \(?-?(?:\d|pi\b|sqrt\b|frac\b|[b-z]\b))"


def _digits(match: re.Match[str]) -> str:
    digits = alpha2digit(match[0].lower().replace(",", "").replace("-", " "), "en", 0)
    return re.sub(r" 2nd$", " second", digits)


IN_WORDS: tuple[Rule, ...] = (
    (rf"(?i)\b(?=[tfsen])({CARDINAL}) ({CARDINAL})e?s\b", r"\1 * \2"),  # six sevens
    (SPELLED_NUMBER, _digits),
    (r"(?i)\bhalf(?: a |-)dozen\b", "6"),
    (r"(?i)\b(?:a |(?<!\d )(?<!half ))dozen\b", "12"),
    (r"(?i)\b(\d+|a)[ -](half|halves|quarters?)\b", lambda m: f"{m[1] if m[1].isdigit() else 1}/{PARTS[m[2].lower()]}"),
    (r"(?i)\bhalf\b", "1/2"),
    (r"\b(\d+)[ -](\d+)(?:rd|th)s\b", r"\1/\2"),  # 3 sevenths
    (r"(?i)\b(?:a |1[ -])(\d+)(?:rd|th)\b", r"1/\1"),  # a seventh
    (r"\ban? ([a-z]{3,9}) and 1/2", r"1.5 \1"),  # an hour and a half
    (rf"(?<=\d)([./]\d{{1,9}}) (?:a )?({'|'.join(SCALE_NAMES)})\b", lambda m: f"{m[1]} {SCALE_NAMES[m[2]]}"),
    (r"(?i)\bnegative (?=[\d.]|sqrt|infinity|pi\b|frac)", "-"),
    (rf"\b(?:{'|'.join(SUFFIXES)})\b", lambda m: SUFFIXES[m[0]]),
    (r"(?i)\b(?:the )?(?:(cube)|square) root of\b", lambda m: " nthroot{3}" if m[1] else " sqrt "),
    (rf"\b(?:raised )?({'|'.join(OPERATORS)}){BEFORE_OPERAND}", lambda m: OPERATORS[m[1]]),
)


def in_digits(traced: Traced) -> Traced:
    return traced.rewrite(IN_WORDS) if re.search(r"[a-zA-Z]{3}|\d(?:rd|th)", traced.text) else traced
