"""Maths: the response's final answer must have the reference's value."""

import re
from string import ascii_uppercase

from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.equality import has_value, items, same
from rshd.stages.tasks.answers.extract import final_answers
from rshd.stages.tasks.answers.marks import boxes, tidied
from rshd.stages.tasks.answers.options import options_in, split_label
from rshd.stages.tasks.answers.quantity import read, written
from rshd.stages.tasks.answers.tokens import tokenise
from rshd.stages.tasks.graders import exact

QUICK_CHARACTERS = 200
"""A longer comparison may take many milliseconds, so it is left to a worker and its time limit."""
_MULTIPLE = r"(?i)\b(dozen|hundred|thousand|lakh|crore|[a-z]{1,2}illion|quarter|hal(?:f|ve)|third|[a-z]+th)s?\b"
_ASKED_IN = r"(?i)\b(?:how many(?: \w+)?|number of|in) "
_BASE = r"(?<=[\d)])_\{?(\d{1,2})\}?"
_BASE_NAMES = {"2": "binary", "3": "ternary", "8": "octal", "16": "hexadecimal"}


def quick_verdict(problem: Problem, response: str) -> bool | tuple[str, ...]:
    """The verdict, or else the answers to hand to `full_verdict`."""
    reference, answers = problem.answer, final_answers(response)
    if answers == [reference] or (not has_value(reference) and exact.accepts(reference, response)):
        return True
    wanted = len(items(read(reference)))
    if wanted > 1 and len(answers) == 1 and len(items(read(answers[0]))) == 1:
        # Each root or part may have been boxed where it was found.
        boxed = list(dict.fromkeys(box.text for box in boxes(response)))
        answers = boxed if len(boxed) == wanted else answers
    offered = tuple(_as_asked(problem, _without_label(problem, answer)) for answer in dict.fromkeys(answers))
    return offered if sum(map(len, (reference, *offered))) > QUICK_CHARACTERS else full_verdict(reference, offered)


def full_verdict(reference: str, answers: tuple[str, ...]) -> bool:
    return same(_labelled(reference)[1] or reference, answers)


def _labelled(answer: str) -> tuple[str, str]:
    """The letter and the value of `(C) 17`. In `(x)(y)` and `A - 1` there is no label."""
    return split_label(answer) if re.match(r"\(?[A-J](?:\)|[.:] |$)", tidied(answer)) else ("", answer)


def _without_label(problem: Problem, answer: str) -> str:
    """The value that an option's letter stands for or comes with. Empty if the letter is a wrong one."""
    letter, value = _labelled(answer)
    if not letter:
        return answer
    right, right_value = _labelled(problem.answer)
    if right:
        return (value or right_value or problem.answer) if letter == right else ""
    options = dict(zip(ascii_uppercase, problem.options or options_in(problem.prompt), strict=False))
    if not options:
        return value or answer
    return (value or options[letter]) if letter in options and same(problem.answer, [options[letter]]) else ""


def _as_asked(problem: Problem, answer: str) -> str:
    """Asked "how many dozen?", "5 dozen" says 5. Asked for base 2, "101_2" says 101."""
    multiple, base = re.search(_MULTIPLE, answer), re.search(_BASE, answer)
    if multiple and re.search(_ASKED_IN + multiple[1], problem.prompt) and multiple[1] not in problem.answer:
        return answer.replace(multiple[0], "")
    if base and "_" not in problem.answer:
        named = rf"(?i)\b(?:base[ -]+{base[1]}|{_BASE_NAMES.get(base[1], 'that base')})\b"
        return answer.replace(base[0], "") if re.search(named, written(tokenise(problem.prompt))) else answer
    return answer
