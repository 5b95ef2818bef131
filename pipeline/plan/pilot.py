"""From the settings of a training to those of its pilot."""

import math

from rshd.plan.settings import validate
from rshd.schemas.config import Arm, Config


def pilot_of(training: Config) -> Config:
    """The first steps of its first seed, with notes and without held-out sets."""
    values = training.model_dump()
    values["seeds"] = training.seeds[:1]
    values["steps"] = min(training.steps, math.ceil(training.pilot.problems / training.problems_per_step))
    values["pilot"]["training_steps"] = training.pilot.training_steps or training.steps
    values["data"]["eval"], values["evaluation"] = {}, {}
    if training.method.arm is Arm.GRPO:
        values["method"] |= {"arm": Arm.RSHD, "match_tokens": None}
    return validate(Config, values, "settings")
