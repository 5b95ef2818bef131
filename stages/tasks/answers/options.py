"""The lettered options of a multiple-choice prompt, and the answers that name one."""

import re
from functools import lru_cache
from string import ascii_uppercase

from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.marks import tidied
from rshd.stages.tasks.answers.plain import FONT

# In each pattern, the one group that matches is the letter.
LINE_LABEL = r"(?m)^[ \t]*\(?([A-Z])[.):][ \t]+(?=\S)"
_BRACKETED_LABEL = rf"\$?(?:{FONT} ?\{{ ?)?(?<!\w)\(([A-Z])\)(?:\\? )*\}}?"
_INLINE_LABEL = rf"{LINE_LABEL}|{_BRACKETED_LABEL}|(?<=\s)([A-Z])[.)]\s"
_LATEX_PADDING = r"\\q?quad\b|\\[ ,;:]|(?<!\\)\$|~"
_LABELLED = re.compile(
    r"(?i:option |choice |letter )?[(\[]?(?P<letter>[A-Za-z])"
    r"(?:[)\].:]?|(?:[)\]][.:]?|[.:](?= )| -(?= )) ?(?P<rest>.+))"
)


def _last_run(prompt: str, label: str) -> list[re.Match[str]]:
    runs: list[list[re.Match[str]]] = [[]]
    for found in re.finditer(label, prompt):
        place = ascii_uppercase.index(found[found.lastindex or 0])
        if place == 0:
            runs.append([found])
        elif place == len(runs[-1]):
            runs[-1].append(found)
    return next((run for run in reversed(runs) if len(run) > 1), [])


@lru_cache(maxsize=256)
def split_options(prompt: str) -> tuple[str, tuple[str, ...]]:
    """The statement, and the options: the last run of `A. ...` lines, or else of `(A) ...` within lines."""
    lines = _last_run(prompt, LINE_LABEL)
    run = lines or _last_run(prompt, _INLINE_LABEL)
    if not run:
        return prompt, ()
    ends = [*(label.start() for label in run[1:]), len(prompt)]
    texts = [prompt[label.end() : end].strip().partition("\n")[0] for label, end in zip(run, ends, strict=True)]
    if not lines:
        texts = [re.sub(_LATEX_PADDING, " ", text).strip(" ,;\\") for text in texts]
    return prompt[: run[0].start()], tuple(text.strip() for text in texts)


def options_in(prompt: str) -> tuple[str, ...]:
    return split_options(prompt)[1]


def split_label(answer: str) -> tuple[str, str]:
    """The capital letter that an answer opens with, as in `c` or `(C) 17`, and the rest. Either may be empty."""
    labelled = _LABELLED.fullmatch(tidied(answer))
    return (labelled["letter"].upper(), labelled["rest"] or "") if labelled else ("", answer)


def lettered(problem: Problem) -> tuple[str, tuple[str, ...]] | None:
    """The right letter and the options, if the problem has options and its answer is a letter."""
    letter, rest = split_label(problem.answer) if not problem.answer.isdecimal() else ("", "")
    options = (problem.options or options_in(problem.prompt)) if letter and not rest else ()
    return (letter, options) if options and letter in ascii_uppercase[: len(options)] else None
