"""From the settings of a training to those of its pilot."""

import math

from rshd.plan.parent import matched_steps
from rshd.plan.settings import validate
from rshd.receipts.run import Run
from rshd.schemas.config import Arm, Config

_PROBLEMS = 128


def pilot_of(training: Config) -> Config:
    """The first steps of its first seed, with notes and without held-out sets."""
    values = training.model_dump()
    steps = matched_steps(Run(matched)) if (matched := training.method.match_tokens) else training.steps
    values["seeds"] = training.seeds[:1]
    problems = training.pilot.problems or min(_PROBLEMS, steps * training.problems_per_step)
    values["steps"] = math.ceil(problems / training.problems_per_step)
    values["pilot"]["training_steps"] = training.pilot.training_steps or steps
    values["data"]["eval"], values["evaluation"] = {}, {}
    if training.method.arm is Arm.GRPO:
        values["method"] |= {"arm": Arm.RSHD, "match_tokens": None}
    return validate(Config, values, "settings")
