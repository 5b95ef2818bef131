"""The mathematical expressions among a text's tokens, each with its value and its parts."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, partial

import lark

from rshd.stages.tasks.answers import arithmetic
from rshd.stages.tasks.answers.arithmetic import Number, Values, apply
from rshd.stages.tasks.answers.tokens import Kind, Token

GRAMMAR = """
?start: product | start SIGN product -> add
?product: signed | product TIMES signed -> times | product OVER signed -> over | product power -> beside
?signed: power | SIGN signed -> sign
?power: postfix | postfix POWER signed -> raised
?postfix: atom | postfix POSTFIX -> suffix
?atom: NUMBER -> leaf | VARIABLE -> leaf | CONSTANT -> leaf | OPEN start CLOSE -> group
     | FUNCTION atom -> call | FUNCTION POWER atom atom -> raised_call | FRAC atom atom -> frac
%declare NUMBER VARIABLE CONSTANT FUNCTION FRAC SIGN TIMES OVER POWER POSTFIX OPEN CLOSE
"""
OF_TWO = {
    "frac": operator.truediv,
    "binom": arithmetic.choose,
    "nthroot": arithmetic.root,
    "logbase": lambda base, value: arithmetic.function("ln", value) / arithmetic.function("ln", base),
}
MAX_TOKENS = 100
"""A longer expression is read in pieces."""
OPERANDS = (Kind.NUMBER, Kind.VARIABLE, Kind.CONSTANT)
ENDS = (*OPERANDS, Kind.CLOSE, Kind.POSTFIX)
PROSE = (Kind.WORD, Kind.ORDINAL, Kind.STOP, Kind.MARK)


class Role(Enum):
    WHOLE = auto()
    OPERAND = auto()
    PIECE = auto()
    """Part of a fraction, a root or a formula with variables."""
    EXPONENT = auto()


@dataclass(frozen=True, slots=True)
class Term:
    first: int
    last: int
    """`first` and `last` index tokens, and both are included."""
    values: Values
    symbolic: bool = False
    parts: tuple["Term", ...] = ()
    role: Role = Role.WHOLE

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def cast(self, role: Role) -> "Term":
        parts = tuple(part.cast(role) for part in self.parts) if role is Role.EXPONENT else self.parts
        return Term(self.first, self.last, self.values, self.symbolic, parts, role)


def _join(operation: Callable[..., Number], left: Term, right: Term, role: Role) -> Term:
    symbolic = left.symbolic or right.symbolic
    role = Role.PIECE if symbolic else role
    values = apply(operation, left.values, right.values)
    return Term(left.first, right.last, values, symbolic, (left.cast(role), right.cast(role)))


def _signed(sign: str, values: Values) -> Values:
    return (values if sign != "-" else ()) + (apply(operator.neg, values) if sign != "+" else ())


@lark.v_args(inline=True)
class _Evaluate(lark.Transformer[lark.Token, Term]):
    """A lark token's `value` is our token, and its `start_pos` that token's index."""

    def leaf(self, leaf: lark.Token) -> Term:
        return Term(_at(leaf), _at(leaf), leaf.value.values, leaf.value.kind is Kind.VARIABLE)

    def group(self, opening: lark.Token, inner: Term, closing: lark.Token) -> Term:
        return replace(inner, first=_at(opening), last=_at(closing))

    def add(self, left: Term, sign: lark.Token, right: Term) -> Term:
        total = _join(arithmetic.add, left, replace(right, values=_signed(sign.value.text, right.values)), Role.OPERAND)
        return replace(total, parts=(total.parts[0], right.cast(total.parts[1].role)))

    def times(self, left: Term, sign: lark.Token, right: Term) -> Term:
        return _join(operator.mul if sign.value.text == "*" else arithmetic.choose, left, right, Role.OPERAND)

    def over(self, left: Term, _: lark.Token, right: Term) -> Term:
        return _join(operator.truediv, left, right, Role.PIECE)

    def frac(self, word: lark.Token, top: Term, bottom: Term) -> Term:
        return replace(_join(OF_TWO[word.value.text], top, bottom, Role.PIECE), first=_at(word))

    def beside(self, left: Term, right: Term) -> Term:
        return _join(operator.mul, left, right, Role.PIECE)

    def sign(self, sign: lark.Token, inner: Term) -> Term:
        return replace(inner, first=_at(sign), values=_signed(sign.value.text, inner.values))

    def raised(self, base: Term, _: lark.Token, exponent: Term) -> Term:
        term = _join(arithmetic.power, base, exponent, Role.PIECE)
        return replace(term, parts=(term.parts[0], exponent.cast(Role.EXPONENT)))

    def suffix(self, inner: Term, mark: lark.Token) -> Term:
        # "42!" may be an exclamation, and an answer of 20 may mean 20%: both keep the bare value too.
        operation = arithmetic.factorial if mark.value.text == "!" else lambda value: value / 100
        return replace(inner, last=_at(mark), values=apply(operation, inner.values) + inner.values)

    def call(self, name: lark.Token, argument: Term) -> Term:
        values = apply(partial(arithmetic.function, name.value.text), argument.values)
        return Term(_at(name), argument.last, values, argument.symbolic, (argument.cast(Role.PIECE),))

    def raised_call(self, name: lark.Token, sign: lark.Token, exponent: Term, argument: Term) -> Term:
        return replace(self.raised(self.call(name, argument), sign, exponent), last=argument.last)


def _at(token: lark.Token) -> int:
    return token.start_pos or 0


@cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, parser="lalr", transformer=_Evaluate())


def _ends(tokens: Sequence[Token], first: int) -> list[int]:
    """Where an expression that starts at `first` could end: at an operand, with its brackets closed."""
    ends, depth, arguments = [], 0, 0
    for at in range(first, min(first + MAX_TOKENS, len(tokens))):
        token, previous = tokens[at], tokens[at - 1]
        # "3 1 4" is a list and "42 (6 * 7)" an aside: neither is a product.
        apart = token.kind is Kind.NUMBER or (token.spaced and token.text == "(" and previous.kind is Kind.NUMBER)
        depth += (token.kind is Kind.OPEN) - (token.kind is Kind.CLOSE)
        arguments += token.kind is Kind.FRAC
        if token.kind in PROSE or depth < 0 or (at > first and previous.kind in ENDS and apart and not arguments):
            break
        if depth == 0 and token.kind in ENDS:
            ends.append(at)
    return ends


def parse(tokens: Sequence[Token], first: int, last: int) -> Term | int:
    """The expression from one token to another, or else the place at which it stops being one."""
    if first == last and tokens[first].kind in OPERANDS:
        return Term(first, first, tokens[first].values, tokens[first].kind is Kind.VARIABLE)
    parser, at = _parser().parse_interactive(""), first
    try:
        for at in range(first, last + 1):
            parser.feed_token(lark.Token(tokens[at].kind.name, tokens[at], at))
        term: Term = parser.feed_token(lark.Token("$END", ""))
    except lark.UnexpectedToken:
        return at
    return term


def _longest(tokens: Sequence[Token], first: int) -> Term | None:
    ends = _ends(tokens, first)
    while ends:
        term = parse(tokens, first, ends[-1])
        if isinstance(term, Term):
            return term
        ends = [end for end in ends if end < term]
    return None


def expressions(tokens: Sequence[Token]) -> list[Term]:
    """Left to right, each as long as it can be."""
    terms, at = [], 0
    while at < len(tokens):
        token = tokens[at]
        if term := None if token.kind in PROSE else _longest(tokens, at):
            hyphen = at and not token.spaced and tokens[at - 1].kind is Kind.WORD
            if token.text == "-" and (hyphen or tokens[at + 1].spaced):
                # A dash or a bullet, perhaps, and not a minus sign.
                term = replace(term, values=term.values + apply(operator.neg, term.values))
            terms.append(term)
        at = term.last + 1 if term else at + 1
    return terms
