"""Unicode, LaTeX and Markdown reduced to one plain notation, remembering where each character came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

Rule = tuple[str, str | Callable[[re.Match[str]], str]]
"""A pattern and its replacement."""


@dataclass(frozen=True, slots=True)
class Traced:
    text: str
    origins: list[tuple[int, int]]
    """For each character of `text`, its span in the original."""

    def rewrite(self, rules: Iterable[Rule]) -> "Traced":
        text, origins = self.text, self.origins.copy()
        for pattern, template in rules:
            for match in reversed(list(re.finditer(pattern, text))):
                new = match.expand(template) if isinstance(template, str) else template(match)
                start, end = match.span()
                if new != match[0]:
                    origins[start:end] = [(origins[start][0], origins[end - 1][1])] * len(new)
                    text = text[:start] + new + text[end:]
        return Traced(text, origins)


# fmt: off
SYMBOLS = {
    "−": "-", "–": "-", "‐": "-", "‑": "-", "‒": "-", "➖": "-", "×": "*", "·": "*", "⋅": "*", "∙": "*",
    "∗": "*", "✕": "*", "✖": "*", "÷": "/", "⁄": "/", "∕": "/", "√": " sqrt ", "∛": " nthroot{3}", "π": " pi ",
    "∞": " infinity ", "≈": "=", "≠": "≠", "∉": "∉", "∓": "±", "⩽": "≤", "⩾": "≥", "’": "'", "∅": " emptyset ",
    "°": " degrees ", "º": " degrees ", "℃": " degrees C", "¢": " cents ", "→": "=", "⇒": "=", "٫": ".",
    "٬": ",", "٪": "%", "。": ".", "、": ", ", "，": ", ", "⟨": "(", "⟩": ")", "А": "A", "В": "B", "С": "C", "Е": "E",
}
COMMANDS = {
    "times": "*", "cdot": "*", "ast": "*", "div": "/", "over": "/", "pm": "±", "mp": "±", "approx": "=",
    "equiv": "=", "le": "≤", "leq": "≤", "leqslant": "≤", "lt": "<", "ge": "≥", "geq": "≥", "geqslant": "≥",
    "gt": ">", "ne": "≠", "neq": "≠", "in": "∈", "cup": "∪", "varnothing": " emptyset ", "infty": " infinity ",
    "circ": " degrees ", "degree": " degrees ", "dfrac": " frac ", "tfrac": " frac ", "cfrac": " frac ",
    "fbox": " boxed ", "dbinom": " binom ", "tbinom": " binom ", "langle": "(", "rangle": ")", "lbrace": "{",
    "rbrace": "}", "lor": " or ", "lbrack": "[", "rbrack": "]",
    "lvert": " abs(", "rvert": ")", "lfloor": " floor(", "rfloor": ")", "lceil": " ceil(",
    "rceil": ")", "Rightarrow": "=", "implies": "=", "alpha": " α ", "beta": " β ", "gamma": " γ ", "delta": " δ ",
    "epsilon": " ε ", "varepsilon": " ε ", "theta": " θ ", "lambda": " λ ", "mu": " μ ", "nu": " ν ", "rho": " ρ ",
    "sigma": " σ ", "tau": " τ ", "phi": " φ ", "varphi": " φ ", "psi": " ψ ", "omega": " ω ",
}
# fmt: on
FONT = r"\\(?:(?:text|math)(?:rm|bf|it|sf|tt|normal)?|mbox|operatorname|boldsymbol|underline|emph)(?![a-zA-Z])"
TRIGONOMETRIC = r"(?:sin|cos|tan|cot|sec|csc)"
RAISED_DIGIT = "[⁰¹²³⁴-⁹]"
SPACING = r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad|b[fm]|[lL]arge)(?![a-zA-Z])|\\(?:[,;: ()\[\]]|$)"
MATRIX = r"\{[pbB](?:small)?matrix\}"
NEW_ROW = r"\\\\(?:\[\d+\w\w\])?"
ENVIRONMENT = r"\\(?:begin|end)\{\w{1,12}\*?\}(?:\{[lcr|]{1,9}\})?"
DEGREE_SIGN = r"\^ ?(?:\\circ|\{ ?\\circ ?\})"
REPEATING_DECIMAL = r"(?<!\d)(\d{0,9})\.(\d{0,9})\\(?:overline|bar|dot)\{?(\d{1,12})\}?"
UNBRACED = r"([^{}]{1,60})"
EXPONENT = r"\^(?:\d|\{\d\})"
BARE_ARGUMENT = rf"(?:\d+ *)?(?:pi|[a-zα-ω])(?![^\W\d])(?:{EXPONENT})?"
PYTHON_POWER = r"\*\*(?<=[\w)]\*\*)(?=[\w(-])|\*\*(?<=[\d)] \*\*)(?= \d)"
DECORATION = r"\*\*+|[$`~&\"“”€£¥₹]|</?[a-z]{1,2}>"
FRACTION_OF_A_MIXED_NUMBER = r"(?<=\d) +frac +\{(\d+)\} ?(?:\{(\d+)\}|(\d))"
NAME_IN_CODE = r"\b(?:(?:math|np)\.(pi|sqrt)|(Pi|PI|Sqrt|SQRT))\b"
BETWEEN_BARS = r"\|(?=\S)([^|\n]{1,40})(?<=\S)\|"
COMBINATIONS = r"(?<![\w.)])(?:C|nCr|comb|binom) ?\((\d+), ?(\d+)\)|(?<!\d)(\d+)C(\d+)\b"
X_BETWEEN_NUMBERS = r"x(?<=\dx)(?=\d)|x(?<=[\d)] x)(?= \(?\d)"


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFKD", text)


def _character(match: re.Match[str]) -> str:
    char = match[0]
    if char in SYMBOLS:
        return SYMBOLS[char]
    if unicodedata.category(char) in ("Cf", "Mn", "Me"):
        return ""
    parts = _decomposed(char)
    if "⁄" in parts:
        return " " + parts.replace("⁄", "/")
    if char.isnumeric() and not char.isalpha():
        return f"{unicodedata.numeric(char):g}"
    return "".join(SYMBOLS.get(part, part) for part in parts if not unicodedata.combining(part))


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, period = match.groups()
    return str((int(whole + fixed or 0) + Fraction(int(period), 10 ** len(period) - 1)) / 10 ** len(fixed))


UNICODE: tuple[Rule, ...] = (
    (rf"(?<!\S){RAISED_DIGIT}+", lambda m: _decomposed(m[0])),  # With no base, they are no exponent.
    (rf"(?:{RAISED_DIGIT}|[⁺⁻ⁿˣ])+", lambda m: "^{" + _decomposed(m[0]) + "}"),
    ("[₀-₉ₙ]+", lambda m: "_{" + _decomposed(m[0]) + "}"),
    (r"[负負](?=\d)", "-"),  # Chinese for minus.
    (r"(\d+)分之(\d+)", r"\2/\1"),  # Chinese puts the denominator first.
    (r"[^\x00-\x7f]", _character),
)
LATEX: tuple[Rule, ...] = (
    (rf"\\begin{MATRIX}|\\left\|", lambda m: " abs(" if "|" in m[0] else "("),
    (rf"\\end{MATRIX}|\\right\|", ")"),
    (NEW_ROW, " ; "),
    (rf"{ENVIRONMENT}|(?<!=)&(?! ?=)", " , "),
    (r"\\mathbb ?\{?R\}?", r"(-\\infty, \\infty)"),
    (SPACING, " "),
    (r",\\! ?|\{,\}", ","),  # 1,\!000 and 1{,}000
    (r"\\!|\\(?=[$%{}#])", ""),  # A negative space, and the backslash of \$
    (DEGREE_SIGN, " degrees "),
    (REPEATING_DECIMAL, _repeating),
    (rf"\{{{UNBRACED}\\(over|choose)\b{UNBRACED}\}}", r"((\1) \\\2 (\3))"),
    (rf"{FONT} ?(?:\{{([^{{}}]{{0,60}})\}})?", r" \1 "),
    (r"\\([a-zA-Z]+)", lambda m: COMMANDS.get(m[1], f" {m[1]} ")),
    (r"\b(frac|binom) +(\d) ?(\d)?", lambda m: f"{m[1]} {{{m[2]}}}" + (f"{{{m[3]}}}" if m[3] else "")),  # \frac12
    (FRACTION_OF_A_MIXED_NUMBER, r" \1/\2\3"),
    (r"\bsqrt +(?=\[)", "nthroot "),
    (r"(?<=\d)\^\{ *(st|nd|rd|th) *\}", r"\1"),  # 4^{\text{th}}
)
MARKUP: tuple[Rule, ...] = (
    (PYTHON_POWER, "^"),
    (DECORATION, " "),
    (r"####+|<answer>", " answer "),
    (r"\+/-|<=|>=|=>|->|==| !=", lambda m: {"+/-": "±", "<=": "≤", ">=": "≥", " !=": "≠"}.get(m[0], "=")),
    (NAME_IN_CODE, lambda m: (m[1] or m[2]).lower()),
    (r"[ \t\r]{2,}|[\t\r]", " "),
    (BETWEEN_BARS, r" abs(\1)"),
    (COMBINATIONS, r"(\1\3 choose \2\4)"),
    (X_BETWEEN_NUMBERS, "*"),
    (r"\((\d+)\)(?=_)", r"\1"),  # (52)_8
)
FUNCTIONS: tuple[Rule, ...] = (
    (r"log ?_(?:(\d+|[a-z])|(?=\{))", lambda m: f"logbase {{{m[1]}}}" if m[1] else "logbase "),  # log_2
    (rf"({TRIGONOMETRIC}) ?\^\{{-1\}}", r"arc\1"),
    (rf"({TRIGONOMETRIC}) ?([({{] ?)?(\d+) degrees(?(2) ?[)}}])", r"\1(\3 pi/180)"),  # sin 30°
    (rf"((?:{TRIGONOMETRIC}|ln|log)(?: ?{EXPONENT})?) ({BARE_ARGUMENT})", r"\1(\2)"),  # sin 2x is not (sin 2) x.
)


def plain(original: str) -> Traced:
    rules = UNICODE * (not original.isascii()) + LATEX * ("\\" in original or "{" in original) + MARKUP
    rules += FUNCTIONS * bool(re.search(rf"{TRIGONOMETRIC}|ln|log", original))
    return Traced(original, [(at, at + 1) for at in range(len(original))]).rewrite(rules)
