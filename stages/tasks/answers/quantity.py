"""An answer as tokens: the number or formula that it holds, and its unit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import TypeAlias

from rshd.stages.tasks.answers.arithmetic import Number, context, symbol
from rshd.stages.tasks.answers.expressions import Parser
from rshd.stages.tasks.answers.marks import MAX_ANSWER, tidied, unwrapped
from rshd.stages.tasks.answers.tokens import Kind, Token, tokenise
from rshd.stages.tasks.answers.units import unit

Tokens: TypeAlias = Sequence[Token]

MAX_TOKENS = 400
"""A longer answer is compared as text."""
_AFTERTHOUGHT = r"(?:(?<=[\d}])|(?<=pi)) ?(?:\\approx|≈)[^,]*$|\\pmod ?\{?\d+\}?$"
_SET_BUILDER = r"^(?:\\left)?\\\{ ?[a-z](?: ?\\in ?\\mathbb\{R\})? ?(?:\\mid|[|:])(.+?)(?:\\right)?\\\}$"
# "(1,234)" and "1,10,100" are lists.
_TIGHT_LIST = r"^(?:\\left)?(?:[(\[]|\\\{)[^ ]*$|\d,(?!\d{3}\b)[-\d]"
_LAKHS = r"\\?[₹$]?\d\d?(?:,\d\d)+,\d{3}"
_ABBREVIATED = r"[\\$\d.]{2,}[kKM]"
_DATE_OR_RATIO, _SPACED_NUMBERS = r"\d+([-./:])\d+(?:\1\d+)+", r"[\d./]+(?: [\d./]+)+"
_TIME = r"\d+:\d\d(?::\d\d)?(?: ?[apAP]\.? ?[mM]\.?)?"
_UNIT = r"(?:[^\d+=<>^{},]|\^\{?-?\d\}?)+"
_NO_VOWEL = r"[b-df-hj-np-tv-z]+"
_CHANGES_THE_VALUE = r"(?i)\b(?:or|and|is|not|than|least|most|times|over|tens|score|gross|pi|sqrt|sin|cos|tan|log)\b"


def written(tokens: Tokens) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


@lru_cache(maxsize=4096)
def read(text: str, listed: bool = True) -> Tokens:
    """What has no value, such as a date, becomes one word. `listed` says that it may be a list."""
    if len(text) > MAX_ANSWER:
        return [Token(Kind.WORD, text)]
    text = re.sub(_SET_BUILDER, r"\1", re.sub(_AFTERTHOUGHT, "", unwrapped(text)))
    if re.search(_TIGHT_LIST, text) and (listed or not re.fullmatch(_LAKHS, text)):
        text = re.sub(r"(?<=\d),(?=\d)(?!000)", ", ", text)
    if not re.fullmatch(_ABBREVIATED, text):
        # 12k is twelve thousand, but 2k and 1+12k are formulas.
        text = re.sub(r"(?<=\d)(?=[kKM]\b)", "*", text)
    tokens = tokenise(text)
    kinds = {token.kind for token in tokens}
    if kinds <= {Kind.WORD, Kind.MARK} and not written(tokens).isascii():
        # The plain notation drops the marks that tell some scripts' words apart.
        return [Token(Kind.WORD, tidied(text))]
    # As in "First World War".
    name = Kind.WORD in kinds and kinds & {Kind.NUMBER, Kind.ORDINAL} and not any(map(str.isnumeric, text))
    code = len(tokens) > 1 and re.fullmatch(f"{_DATE_OR_RATIO}|{_SPACED_NUMBERS}|{_TIME}", written(tokens))
    if name or code or len(tokens) > MAX_TOKENS:
        return [Token(Kind.WORD, written(tokens))]
    return [replace(token, kind=Kind.NUMBER) if token.kind is Kind.ORDINAL else token for token in tokens]


def _starts_unit(token: Token) -> bool:
    """The ends of "2 m", "2 kJ", "2cm" and "2 apples" are units. Those of "2m" and "2 pq" are factors."""
    if token.upright:
        return token.text == "(" or (token.text.isalpha() and token.text not in ("e", "i"))
    set_apart = token.spaced and not re.fullmatch("[a-z]{2}|[A-Z]{2}", token.text)
    return token.kind is Kind.WORD and bool(set_apart or unit(token.text) or not token.text.isascii())


def split_unit(tokens: Tokens) -> tuple[Tokens, str | None]:
    """Without the words that follow the number or formula; and the known unit that they spell."""
    at = next((at for at, token in enumerate(tokens) if _starts_unit(token)), 0)
    tail, counted = written(tokens[at:]), any(token.kind in (Kind.NUMBER, Kind.CONSTANT) for token in tokens[:at])
    # Beside a variable, as in "pi r^2 h" and "2 m v", a letter is one more.
    first_part = takewhile(lambda token: token.text not in "/.", tokens[at:])
    nearby = tokens if len(tail) == 1 and not tokens[at].upright else first_part
    factor = any(token.kind is Kind.VARIABLE and token.text.islower() and not token.upright for token in nearby)
    if not counted or factor or not re.fullmatch(_UNIT, tail) or re.search(_CHANGES_THE_VALUE, tail):
        return tokens, None
    return tokens[:at], unit(re.sub(r"[. ()]|\^.*", "", tail))


def is_text(tokens: Tokens) -> bool:
    """Whether it holds a word. Letters with no vowel are a product."""
    return any(token.kind is Kind.WORD and not re.fullmatch(_NO_VOWEL, token.text) for token in tokens)


def value(tokens: Tokens, point: int = 0) -> Number:
    """Of a number or formula, with its variables set to one of the fixed points. NaN for anything else."""
    formula: list[Token] = []
    for token in tokens:
        if token.kind is Kind.VARIABLE or (token.kind is Kind.WORD and re.fullmatch("[a-zA-Z]{1,4}", token.text)):
            names = [token.text] if token.kind is Kind.VARIABLE else token.text
            formula += [Token(Kind.VARIABLE, name, values=(symbol(name, point),)) for name in names]
        else:
            formula.append(token)
    term = Parser(formula, len(formula), prose=False).sum(0)
    return term.values[0] if term and term.last == len(formula) - 1 else context().nan
