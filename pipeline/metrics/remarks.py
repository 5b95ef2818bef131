"""What a reader must be told beside a run's metrics."""

from collections.abc import Mapping

from rshd.schemas.base import Metrics
from rshd.schemas.config import Arm
from rshd.schemas.statements import Plan


def remarks(plan: Plan, seeds: Mapping[str, Metrics]) -> list[str]:
    config = plan.config

    def total(name: str) -> float:
        return sum(metrics.get(name, 0) for metrics in seeds.values())

    said = []
    if config.task == "diagnostic":
        said.append("This is a mechanism diagnostic on random tokens, not evidence of reflection or reasoning.")
    elif total("notes_not_screened"):
        said.append(
            f"{total('notes_not_screened')} of {total('notes_written')} notes were not screened for leaks: their "
            "problems have no reference answer, and the run has no grading.screen."
        )
    elif config.method.arm is not Arm.GRPO and config.grading.screen:
        said.append("Notes were screened by the run's own function, in place of the built-in screen.")
    elif config.method.arm is not Arm.GRPO:
        said.append("The leak screen matches values, and can miss a leak by paraphrase.")
    if any(source.path == "builtin:control" for source in config.sources.values()):
        said.append("This task was constructed so that notes help. It shows guided exploration, not reasoning.")
    if plan.commit is None:
        said.append(f"The run has {'; '.join(plan.source.differences)}.")
    elif plan.source.differences:
        said.append(f"The source is dirty: {plan.source.differences[0]}.")
    if total("notes_written"):
        said.append(
            "Useless notes are admitted by luck too. Replays with notes passed more often than chance allows in "
            f"{total('chance_beaten')} of {len(seeds)} seed(s)."
        )
    if not config.trains:
        said.append("This is a pilot: each step was scored, and no weight was changed.")
    if total("updates_idle"):
        said.append(
            f"{total('updates_idle')} of {total('updates')} update(s) had nothing to learn from: "
            "no mixed group, and no admitted note with positive lift."
        )
    if total("rollouts_cut_off") * 2 > total("rollouts"):
        said.append(
            f"{total('rollouts_cut_off')} of {total('rollouts')} rollouts were cut off, so the pass rate says more "
            "about length than about correctness. Raise sampling.max_tokens."
        )
    if failures := total("grader_errors") + total("grader_timeouts"):
        said.append(f"The grader failed or timed out on {failures} of {total('responses_graded')} responses.")
    if total("responses_undecided"):
        said.append(
            "Nothing says which rewards are a pass, so there is no pass rate. See grading.pass_by and threshold."
        )
    if total("responses_skipped"):
        said.append(
            f"The grader returned None for {total('responses_skipped')} of {total('responses_graded')} responses, "
            "which pass rates count as not passed."
        )
    return said
