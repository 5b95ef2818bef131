"""That no held-out problem is trained on: by its text in the data, and by the tokens that the model really sees."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import cast

from rshd.receipts.run import Run
from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Problem
from rshd.schemas.records import Rollout
from rshd.schemas.slots import Stage
from rshd.stages.rollout import draw
from rshd.stages.tasks.data.overlap import Identity, identities
from rshd.stages.tasks.interface import TRAIN, Prompt, Prompter


def _identities(asked: Sequence[tuple[Problem, Prompt]], prompter: Prompter) -> list[set[Identity]]:
    """Decoding the tokens shows what the prompt template, the chat template and the tokenizer left of a problem."""
    texts = prompter.decode([prompt for _, prompt in asked])
    seen = [Problem(prompt=text, answer=problem.answer) for text, (problem, _) in zip(texts, asked, strict=True)]
    written = identities([problem for problem, _ in asked])
    return [{*one, *other} for one, other in zip(written, identities(seen), strict=True)]


def _asked(problems: Iterable[Problem], prompter: Prompter) -> list[tuple[Problem, Prompt]]:
    return [(problem, prompter.plain(problem.question)) for problem in problems]


class HeldOut:
    def __init__(self, config: Config, problems: Mapping[str, Sequence[Problem]], prompter: Prompter) -> None:
        self._config, self._train, self._prompter = config, problems[TRAIN], prompter
        self._places = {
            identity: f"problem {row} of data.eval.{name}"
            for name in config.data.eval
            for row, found in enumerate(_identities(_asked(problems[f"eval-{name}"], prompter), prompter), start=1)
            for identity in found
        }

    def _refuse(self, trained: Mapping[int, tuple[Problem, Prompt]], by: str) -> None:
        for row, found in zip(trained, _identities(list(trained.values()), self._prompter), strict=True):
            if place := min((self._places[one] for one in found if one in self._places), default=None):
                raise Refused(
                    f"{place} is not held out: the model sees it as training problem {row + 1} of {by}. "
                    "Remove it from one of the two"
                )

    def refuse_planned(self) -> None:
        config, size = self._config, len(self._train)
        drawn: set[int] = set()
        for seed, step in product(config.seeds, range(1, config.steps + 1)):
            if len(drawn) < size:
                drawn.update(draw(seed, config.steps_before + step, config.problems_per_step, size))
        rows = sorted(drawn)
        self._refuse(
            dict(zip(rows, _asked((self._train[row] for row in rows), self._prompter), strict=True)), "this run"
        )

    def refuse_recorded(self, ancestor: Run) -> None:
        """From its records, so none of its templates is run. It has this run's base model, and so its tokenizer."""
        problems, trained = ancestor.problems(TRAIN), {}
        for slot in ancestor.slots():
            for one in cast(list[Rollout], ancestor.records(slot)) if slot.stage is Stage.ROLLOUT else ():
                trained[one.problem] = problems[one.problem], one.sample.prompt_ids
        self._refuse(trained, f"the ancestor {ancestor.path.name}")
