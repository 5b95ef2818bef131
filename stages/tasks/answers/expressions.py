"""The mathematical expressions among a text's tokens, each with its value and its parts."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from rshd.stages.tasks.answers import arithmetic
from rshd.stages.tasks.answers.arithmetic import Number, Values, apply
from rshd.stages.tasks.answers.tokens import Kind, Token

OF_TWO: dict[str, Callable[[Number, Number], Number]] = {"*": operator.mul, "nthroot": arithmetic.root}
OF_TWO |= dict.fromkeys(("/", ":", "frac"), operator.truediv) | dict.fromkeys(("choose", "binom"), arithmetic.choose)
OF_TWO["logbase"] = lambda base, value: arithmetic.function("ln", value) / arithmetic.function("ln", base)
MAX_TOKENS, MAX_DEPTH = 100, 16
"""An expression in prose that is longer, or more deeply nested, is read in pieces."""
OPERANDS = (Kind.NUMBER, Kind.VARIABLE, Kind.CONSTANT)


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
        if role is self.role:
            return self
        parts = tuple(part.cast(role) for part in self.parts) if role is Role.EXPONENT else self.parts
        return Term(self.first, self.last, self.values, self.symbolic, parts, role)


def _join(left: Term, right: Term, values: Values, role: Role) -> Term:
    symbolic = left.symbolic or right.symbolic
    role = Role.PIECE if symbolic and role is Role.OPERAND else role
    parts = (left.cast(Role.PIECE if role is Role.EXPONENT else role), right.cast(role))
    return Term(left.first, right.last, values, symbolic, parts)


def _raised(base: Term, exponent: Term) -> Term:
    return _join(base, exponent, apply(arithmetic.power, base.values, exponent.values), Role.EXPONENT)


def _signed(sign: str, values: Values) -> Values:
    return (values if sign != "-" else ()) + (apply(operator.neg, values) if sign != "+" else ())


@dataclass(frozen=True, slots=True)
class Parser:
    """Each method reads the longest term of its kind that starts at a token, if one does."""

    tokens: Sequence[Token]
    end: int
    prose: bool

    def _is(self, at: int, *kinds: Kind) -> bool:
        return at < self.end and self.tokens[at].kind in kinds

    def sum(self, at: int, depth: int = 0) -> Term | None:
        left = self._product(at, depth)
        while left and self._is(left.last + 1, Kind.SIGN) and (right := self._product(left.last + 2, depth)):
            signed = _signed(self.tokens[left.last + 1].text, right.values)
            left = _join(left, right, apply(arithmetic.add, left.values, signed), Role.OPERAND)
        return left

    def _product(self, at: int, depth: int) -> Term | None:
        left = self._signed(at, depth)
        while left and (at := left.last + 1) < self.end:
            token, explicit = self.tokens[at], self._is(at, Kind.TIMES, Kind.OVER)
            # In prose, "3 1 4" is a list and "42 (6 * 7)" an aside: neither is a product.
            aside = token.spaced and token.text == "(" and self._is(at - 1, Kind.NUMBER)
            apart = token.kind is Kind.SIGN or (self.prose and (aside or token.kind is Kind.NUMBER))
            if apart or not (right := self._signed(at + explicit, depth)):
                break
            values = apply(OF_TWO[token.text if explicit else "*"], left.values, right.values)
            left = _join(left, right, values, Role.OPERAND if token.kind is Kind.TIMES else Role.PIECE)
        return left

    def _signed(self, at: int, depth: int) -> Term | None:
        if self._is(at, Kind.SIGN) and depth < MAX_DEPTH:
            inner = self._signed(at + 1, depth + 1)
            return inner and replace(inner, first=at, values=_signed(self.tokens[at].text, inner.values))
        base = self._atom(at, depth)
        while base and self._is(base.last + 1, Kind.POSTFIX):
            # "42!" may be an exclamation, and an answer of 20 may mean 20%: both keep the bare value too.
            operation = arithmetic.factorial if self.tokens[base.last + 1].text == "!" else lambda value: value / 100
            base = replace(base, last=base.last + 1, values=apply(operation, base.values) + base.values[:2])
        if base and self._is(base.last + 1, Kind.POWER) and (exponent := self._signed(base.last + 2, depth + 1)):
            return _raised(base, exponent)
        return base

    def _atom(self, at: int, depth: int) -> Term | None:
        if self._is(at, *OPERANDS):
            return Term(at, at, self.tokens[at].values, self._is(at, Kind.VARIABLE))
        if depth >= MAX_DEPTH or not self._is(at, Kind.OPEN, Kind.FRAC, Kind.FUNCTION):
            return None
        name, raised = self.tokens[at].text, self._is(at + 1, Kind.POWER)
        if self._is(at, Kind.OPEN):
            inner = self.sum(at + 1, depth + 1)
            return (
                replace(inner, first=at, last=inner.last + 1)
                if inner and self._is(inner.last + 1, Kind.CLOSE)
                else None
            )
        # A fraction has two arguments, and so has a function with an exponent: sin^2 x.
        first = self._atom(at + 1 + raised, depth + 1)
        last = first and (self._atom(first.last + 1, depth + 1) if raised or name in OF_TWO else first)
        if not (first and last):
            return None
        if name in OF_TWO:
            return replace(_join(first, last, apply(OF_TWO[name], first.values, last.values), Role.PIECE), first=at)
        values = apply(partial(arithmetic.function, name), last.values)
        call = Term(at, last.last, values, last.symbolic, (last.cast(Role.PIECE),))
        return replace(_raised(call, first), last=last.last) if raised else call


def expressions(tokens: Sequence[Token]) -> list[Term]:
    """Left to right, each as long as it can be."""
    terms, at = [], 0
    while at < len(tokens):
        token = tokens[at]
        if term := token.kind is not Kind.WORD and Parser(tokens, min(at + MAX_TOKENS, len(tokens)), True).sum(at):
            hyphen = at and not token.spaced and tokens[at - 1].kind is Kind.WORD
            if token.text == "-" and (hyphen or tokens[at + 1].spaced):
                # A dash or a bullet, perhaps, and not a minus sign.
                term = replace(term, values=term.values + apply(operator.neg, term.values))
            terms.append(term)
        at = term.last + 1 if term else at + 1
    return terms
