"""The stage table, and the slots that a config fixes."""

from enum import StrEnum

from rshd.schemas.base import Count, Frozen
from rshd.schemas.config import Config


class Stage(StrEnum):
    PROBE = "probe"
    ROLLOUT = "rollout"
    NOTE = "note"
    SCREEN = "screen"
    REPLAY = "replay"
    ADMIT = "admit"
    UPDATE = "update"
    EVALUATE = "evaluate"


ROUND_STAGES = (Stage.NOTE, Stage.SCREEN, Stage.REPLAY, Stage.ADMIT)
STEP_STAGES = (Stage.ROLLOUT, *ROUND_STAGES, Stage.UPDATE)


class Slot(Frozen):
    """One write-once place in a run. Step 0 comes before training; round 0 means a stage without rounds."""

    seed: Count
    step: Count
    stage: Stage
    round: Count = 0

    @property
    def path(self) -> str:
        leaf = f"{self.stage}-{self.round}" if self.round else self.stage
        return f"seed-{self.seed}/step-{self.step:04d}/{leaf}"

    def __str__(self) -> str:
        suffix = f", round {self.round}" if self.round else ""
        return f"seed {self.seed}, step {self.step}, stage {self.stage}{suffix}"


def counted(slot: Slot, config: Config) -> Slot:
    """With the ancestors' steps added. Randomness is keyed by this, so that a child repeats none of its parent's."""
    return slot.model_copy(update={"step": config.steps_before + slot.step})


def step_slots(config: Config, seed: int, step: int) -> list[Slot]:
    """A step's slots in the order of the chain. Evaluation follows the step's update."""
    if step == 0:
        places = [(Stage.PROBE, 0)]
    else:
        rounds = [(stage, number) for number in config.method.round_numbers for stage in ROUND_STAGES]
        places = [(Stage.ROLLOUT, 0), *rounds, (Stage.UPDATE, 0)]
    if config.evaluates(step):
        places.append((Stage.EVALUATE, 0))
    return [Slot(seed=seed, step=step, stage=stage, round=number) for stage, number in places]


def seed_slots(config: Config, seed: int) -> list[Slot]:
    return [slot for step in range(config.steps + 1) for slot in step_slots(config, seed, step)]


def run_slots(config: Config) -> list[Slot]:
    return [slot for seed in config.seeds for slot in seed_slots(config, seed)]
