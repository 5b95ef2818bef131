"""The lettered options of a multiple-choice prompt."""

import re
from functools import lru_cache
from string import ascii_uppercase

from rshd.schemas.problem import Problem

_LINE = re.compile(r"^[ \t]*\(?([A-Z])[.):][ \t]+(\S.*)$", re.M)
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


@lru_cache(maxsize=256)
def options_in(prompt: str) -> tuple[str, ...]:
    """The last run of `A. ...`, `B. ...` lines in a prompt."""
    texts: list[str] = []
    for letter, text in _LINE.findall(prompt):
        if letter == "A":
            texts = [text.strip()]
        elif ascii_uppercase.index(letter) == len(texts):
            texts.append(text.strip())
    return tuple(texts) if len(texts) > 1 else ()


def lettered(problem: Problem) -> tuple[str, tuple[str, ...]] | None:
    """The right letter and the options, if the problem is multiple choice."""
    letter = _LETTER.fullmatch(problem.answer)
    options = (problem.options or options_in(problem.prompt)) if letter else ()
    if letter and letter[1].upper() in ascii_uppercase[: len(options)]:
        return letter[1].upper(), options
    return None
