"""Unicode, LaTeX and Markdown reduced to one plain notation, remembering where each character came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Rule = tuple[str, str | Callable[[re.Match[str]], str]]


@dataclass(frozen=True, slots=True)
class Traced:
    text: str
    origins: list[tuple[int, int]]
    """For each character of `text`, its span in the original."""

    def rewrite(self, rules: Iterable[Rule]) -> "Traced":
        text, origins = self.text, self.origins
        for pattern, template in rules:
            matches = list(re.finditer(pattern, text))
            if matches:
                origins = origins.copy()
            for match in reversed(matches):
                new = match.expand(template) if isinstance(template, str) else template(match)
                start, end = match.span()
                if new != match[0]:
                    origins[start:end] = [(origins[start][0], origins[end - 1][1])] * len(new)
                    text = text[:start] + new + text[end:]
        return Traced(text, origins)


# fmt: off
SYMBOLS = {
    "−": "-", "–": "-", "‐": "-", "‑": "-", "‒": "-", "➖": "-", "×": "*", "·": "*", "⋅": "*", "∙": "*",
    "∗": "*", "✕": "*", "✖": "*", "÷": "/", "⁄": "/", "∕": "/", "√": " sqrt ", "∛": " cbrt ", "π": " pi ",
    "∞": " infinity ", "≈": "=", "≠": "≠", "∓": "±", "≤": "<", "≥": ">", "⩽": "<", "⩾": ">", "’": "'",
    "°": " degrees ", "º": " degrees ", "℃": " degrees C", "¢": " cents ", "→": "=", "⇒": "=", "٫": ".",
    "٬": ",", "٪": "%", "。": ".", "⟨": "(", "⟩": ")", "А": "A", "В": "B", "С": "C", "Е": "E",
}
COMMANDS = {
    "times": "*", "cdot": "*", "ast": "*", "div": "/", "over": "/", "pm": "±", "mp": "±", "approx": "=",
    "le": "<", "leq": "<", "leqslant": "<", "lt": "<", "ge": ">", "geq": ">", "geqslant": ">", "gt": ">",
    "ne": "≠", "neq": "≠", "infty": " infinity ", "circ": " degrees ", "degree": " degrees ",
    "dfrac": " frac ", "tfrac": " frac ", "cfrac": " frac ", "fbox": " boxed ", "dbinom": " binom ",
    "tbinom": " binom ", "langle": "(", "rangle": ")", "Rightarrow": "=", "implies": "=",
}
# fmt: on
STYLE = r"(?:text|math)(?:rm|bf|it|sf|tt|normal)?|mbox|operatorname|boldsymbol|underline|emph"


def _character(match: re.Match[str]) -> str:
    char = match[0]
    if char in SYMBOLS:
        return SYMBOLS[char]
    if unicodedata.category(char) in ("Cf", "Mn", "Me"):
        return ""
    parts = unicodedata.normalize("NFKD", char)
    if "⁄" in parts:
        return " " + parts.replace("⁄", "/")
    if char.isnumeric() and not char.isalpha():
        return f"{unicodedata.numeric(char):g}"
    return "".join(SYMBOLS.get(part, part) for part in parts if not unicodedata.combining(part))


def _repeating(match: re.Match[str]) -> str:
    return match[1] + (match[2] * 12)[:24]


UNICODE: tuple[Rule, ...] = (
    ("([⁰¹²³⁴-⁹]{1,9})[⁄/]([₀-₉]{1,9})", lambda m: unicodedata.normalize("NFKD", f" {m[1]}/{m[2]}")),
    # Raised digits with nothing before them are a number, not an exponent.
    (r"(?<!\S)[⁰¹²³⁴-⁹]+", lambda m: unicodedata.normalize("NFKD", m[0])),
    ("[⁰¹²³⁴-⁹⁺⁻ⁿˣ]+", lambda m: "^{" + unicodedata.normalize("NFKD", m[0]) + "}"),
    ("[₀-₉ₙ]+", lambda m: "_{" + unicodedata.normalize("NFKD", m[0]) + "}"),
    (r"(?<=[\s=(])—(?=\d)", "-"),
    (r"[^\x00-\x7f]", _character),
)
LATEX: tuple[Rule, ...] = (
    (r"\\\\|\\(?:begin|end)\{\w{1,12}\*?\}(?:\{[lcr|]{1,9}\})?", " , "),
    (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad)(?![a-zA-Z])|\\[,;: ()\[\]]", " "),
    (r",\\! ?|\{,\}", ","),
    (r"\\!|\\(?=[$%{}#])", ""),
    (r"\^ ?(?:\\circ|\{ ?\\circ ?\})", " degrees "),
    (r"(\.\d{0,9})\\(?:overline|bar|dot)\{?(\d{1,12})\}?", _repeating),
    (rf"\\(?:{STYLE})(?![a-zA-Z]) ?(?:\{{([^{{}}]{{0,60}})\}})?", r" \1 "),
    (r"\\([a-zA-Z]+)", lambda m: COMMANDS.get(m[1], f" {m[1]} ")),
    (r"\bfrac +(\d) ?(\d)", r"frac {\1}{\2}"),
    # A whole number and a proper fraction side by side are a mixed number, not a product.
    (r"(?<=\d) +frac +\{(\d+)\}\{(\d+)\}", r" \1/\2"),
    (r"\bsqrt +\[3\]", "cbrt "),
    (r"\bbinom +\{(\w+)\}\{(\w+)\}", r"(\1 choose \2)"),
)
MARKUP: tuple[Rule, ...] = (
    (r"\*\*(?<=[\w)]\*\*)(?=[\w(-])|\*\*(?<=[\d)] \*\*)(?= \d)", "^"),
    (r"\*\*+|[$`~&\"“”€£¥₹]|</?[a-z]{1,2}>", " "),
    (r"####+|<answer>", " answer "),
    (r"\+/-", "±"),
    (r"\b(?:(?:math|np)\.(pi|sqrt)|(Pi|PI|Sqrt|SQRT))\b", lambda m: (m[1] or m[2]).lower()),
    (r"<=|>=|=>|->|==|!=", lambda m: {"<=": "<", ">=": ">", "!=": "!="}.get(m[0], "=")),
    (r"[ \t\r]{2,}|[\t\r]", " "),
    (r"\n(?:(?<=[:=]\n)|(?<=[:=] \n)|(?<= is\n))\s*(?!\s|\d\d?[.)] \w|- )", " "),
    (r"(?<![\w.)])(?:C|nCr|comb|binom) ?\((\d+), ?(\d+)\)", r"(\1 choose \2)"),
    (r"C(?<=\dC)(?=\d+\b)", " choose "),
    (r"x(?<=\dx)(?=\d)|x(?<=[\d)] x)(?= \(?\d)", "*"),
)


def plain(original: str) -> Traced:
    traced = Traced(original, [(at, at + 1) for at in range(len(original))])
    if not original.isascii():
        traced = traced.rewrite(UNICODE)
    if "\\" in traced.text or "{" in traced.text:
        traced = traced.rewrite(LATEX)
    return traced.rewrite(MARKUP)
