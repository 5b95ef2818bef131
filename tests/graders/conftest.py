import pytest

from rshd.schemas.config import GradingConfig
from rshd.schemas.problem import Problem
from rshd.stages.tasks.graders.grader import Grader, Response
from rshd.stages.tasks.workers.pool import Workers


@pytest.fixture(scope="session")
def pool():
    with Workers(1) as workers:
        yield workers


@pytest.fixture
def mark(pool):
    def marked(grader, answer, response, prompt="?", options=(), timeout=5.0):
        problem = Problem(prompt=prompt, answer=answer, options=options)
        judge = Grader(grader, GradingConfig(timeout=timeout), pool)
        return judge.grade([(problem, [Response(response)])])[0][0].mark

    return marked
