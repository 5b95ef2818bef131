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
RUN = rf"{WORD}(?:(?:[ -]|[ -]and[ -]| point |(?<=thousand), |(?<=illion), ){WORD}){{0,24}}"


def _digits(match: re.Match[str]) -> str:
    words = match[0].lower().replace(",", "").replace("-", " ")
    digits = alpha2digit(words, "en", 0)
    head, _, last = words.rpartition(" ")
    if head and re.fullmatch(r"\d+ths", digits):
        # "twenty-five hundredths" is 25/100, not the 2500th.
        digits = alpha2digit(head, "en", 0) + " " + alpha2digit(last, "en", 0)
    digits = re.sub(r"(\d+) (\d+)(?:rd|th)s$|\b(1) (\d+)(?:rd|th)$", r"\1\3/\2\4", digits)
    return re.sub(r" 2nd$", " second", digits)


NUMBERS: tuple[Rule, ...] = (
    (rf"(?i)\b(?=[tfsen])({CARDINAL}) ({CARDINAL})e?s\b", r"\1 * \2"),
    (rf"(?:(?<=is )|(?<=be )|(?<=get )|(?<=nought ))point(?= (?:{CARDINAL})\b)", "zero point"),
    # A scale after digits ("1.2 million") belongs to the numeral, which the tokeniser reads.
    (rf"(?i)\b(?=[zotfsenhmb])(?!(?<=\d )(?:{SCALE})){RUN}", _digits),
)
FRACTIONS: tuple[Rule, ...] = (
    (r"(?i)\bhalf(?: a |-)dozen\b", "6"),
    (r"(?i)\b(?:a )?dozen and a half\b", "18"),
    (r"(?i)\b(?:a )?baker's dozen\b", "13"),
    (r"(?i)\b(?:a |(?<!\d )(?<!half ))dozen\b", "12"),
    (r"(?i)\b(?:fifty|50)[-/]50\b", "1/2"),
    (r"(?i)\b(\d+|a)[ -](?:half|halves)\b", lambda m: f"{m[1] if m[1].isdigit() else 1}/2"),
    (r"(?i)\b(\d+|a)[ -]quarters?\b", lambda m: f"{m[1] if m[1].isdigit() else 1}/4"),
    (r"(?i)\bhalf\b", "1/2"),
    (r"(?i)\ba (\d+)(?:rd|th)\b", r"1/\1"),
    (r"\ban? ([a-z]{3,9}) and 1/2", r"1.5 \1"),
    (r"(?<=\d)([./]\d{1,9}) (?:a )?(1000|1000000|1000000000)\b", lambda m: f"{m[1]} {SCALE_NAMES[m[2]]}"),
    (r"(?i)\b(?:nought|nil)\b", "0"),
)
# fmt: off
OPERATORS = {
    "plus or minus": "±", "plus": "+", "added to": "+", "minus": "-", "take away": "-", "times": "*",
    "multiplied by": "*", "divided by": "/", "squared": "^2", "cubed": "^3", "factorial": "!",
    "percent": "%", "per cent": "%", "to the power of": "^", "to the power": "^",
    "square root of": " sqrt ", "cube root of": " cbrt ", "root": " sqrt ",
}
# fmt: on
BEFORE_OPERAND = r"(?= \(?-?(?:\d|pi\b|sqrt\b|frac\b|[b-z]\b))"
SIGNS: tuple[Rule, ...] = (
    (r"(?i)\bnegative (?=[\d.]|sqrt|infinity|pi\b|frac)", "-"),
    (r"\b(?:raised )?to the (\d+)(?:st|nd|rd|th)(?: power)?\b(?! [a-z])", r"^\1"),
    (r"\b(?:squared|cubed|factorial|per ?cent)\b", lambda m: OPERATORS[m[0]]),
    (r"(?i)\b(?:the )?((?:square|cube) root of)\b", lambda m: OPERATORS.get(m[1].lower(), m[0])),
    (
        r"\b(?:raised )?(plus or minus|plus|added to|minus|take away|times|multiplied by|divided by"
        rf"|to the power(?: of)?|root){BEFORE_OPERAND}",
        lambda m: OPERATORS[m[1]],
    ),
    (rf"over(?:(?<=[\d)] over)|(?<=pi over)){BEFORE_OPERAND}", "/"),
)


def in_digits(traced: Traced) -> Traced:
    return traced.rewrite(NUMBERS + FRACTIONS + SIGNS)
