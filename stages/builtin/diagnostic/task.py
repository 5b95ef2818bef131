"""The mechanism check on random tokens. Its text is token ids written as numbers."""

import re
from collections.abc import Sequence

from rshd.schemas.problem import Problem, Question
from rshd.schemas.records import Grade, Leak, Mark
from rshd.stages.tasks.interface import Attempts, Prompt, Tested, Unscreened

FAILURE_TOKEN = 27
ANSWER_CLASSES = 4


def problems(count: int) -> list[Problem]:
    return [Problem(prompt=f"1 {2 + row % 2}", answer=str(5 + row % 2)) for row in range(count)]


def _ids(*texts: str) -> Prompt:
    return tuple(int(word) for text in texts for word in text.split())


class TokenPrompter:
    stop_ids: tuple[int, ...] = ()
    hidden_tokens: tuple[str, ...] = ()
    context = 4096
    placebo = "28 29"

    def plain(self, question: Question) -> Prompt:
        return _ids(question.prompt)

    def note(self, question: Question, response: str) -> Prompt:
        return (*_ids(question.prompt, response), FAILURE_TOKEN)

    def revision(self, question: Question, response: str, tested: Tested) -> Prompt:
        return (*_ids(question.prompt, response, tested.note), FAILURE_TOKEN)

    def replay(self, question: Question, note: str) -> Prompt:
        return _ids(question.prompt, note)

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [" ".join(map(str, ids)) for ids in sequences]


class TokenJudge:
    def grade(self, data: str, groups: Sequence[Attempts]) -> list[list[Grade]]:
        return [[_grade(problem, sample.ids) for sample in samples] for problem, samples in groups]

    def find_leaks(self, notes: Sequence[tuple[Problem, str]]) -> list[Leak | Unscreened | None]:
        matches = [re.search(rf"\b{re.escape(problem.answer)}\b", note) for problem, note in notes]
        reason = "holds the reference"
        return [Leak(start=match.start(), end=match.end(), reason=reason) if match else None for match in matches]


def _grade(problem: Problem, ids: Sequence[int]) -> Grade:
    passed = bool(ids) and (ids[-1] - int(problem.answer)) % ANSWER_CLASSES == 0
    return Grade(mark=Mark.PASS if passed else Mark.FAIL, value=float(passed))
