"""The built-in graders as one: which suits a data set, which problems each can grade, and its verdict."""

from collections.abc import Sequence

from rshd.schemas.problem import Problem
from rshd.stages.tasks.answers.equality import has_value
from rshd.stages.tasks.answers.marks import MAX_ANSWER, without_thoughts
from rshd.stages.tasks.answers.options import lettered, options_in
from rshd.stages.tasks.graders import choice, exact, maths

_SAMPLED_ANSWERS = 2000

# Asked of a worker, with the reference and the tuple that `quick_verdict` gave.
full_verdict = maths.full_verdict


def suited_to(problems: Sequence[Problem]) -> str:
    open_ended = [problem.answer for problem in problems if not lettered(problem)]
    if not open_ended:
        return "choice"
    sample = open_ended[:: 1 + len(open_ended) // _SAMPLED_ANSWERS]
    # The maths grader compares words as `exact` does, so a minority of maths answers is enough.
    values = sum(answer.isdecimal() or has_value(answer) for answer in sample)
    return "math" if 5 * values >= len(sample) else "exact"


def quick_verdict(name: str, problem: Problem, text: str) -> bool | tuple[str, ...]:
    """A tuple if the answers are too long to compare without a time limit."""
    text = without_thoughts(text)
    if found := lettered(problem):
        return choice.accepts(*found, text)
    if name == "choice":
        return choice.accepts(problem.answer, problem.options or options_in(problem.prompt), text)
    if name == "exact":
        return exact.accepts(problem.answer, text)
    return maths.quick_verdict(problem, text)


def fault(name: str, problem: Problem) -> str | None:
    """Why this grader would fail every response to the problem, if it would."""
    answer = problem.answer
    if lettered(problem) or (name != "choice" and answer.isdecimal() and len(answer) < MAX_ANSWER):
        return None
    if answer.strip() and quick_verdict(name, problem, answer if name == "exact" else f"\\boxed{{{answer}}}") is True:
        return None
    need = "an option's letter or text" if name == "choice" else "a short answer with balanced braces"
    return (
        f"the {name} grader does not accept the answer {answer[:80]!r} as its own response; "
        f"make it {need}, or set answer_column or another grader"
    )
