"""A stranger's tokenizer and templates, run in another process under bounds on CPU time and memory.

Jinja's sandbox keeps a template from files and code, but not from looping or allocating for ever.
"""

import copy
import resource
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from rshd.receipts import digests, layout
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged
from rshd.schemas.problem import Question
from rshd.stages.tasks.interface import Prompt, Prompter, Tested
from rshd.stages.tasks.workers.pool import Workers
from rshd.train.task import stored_prompter

MEMORY_BYTES = 2**31
SECONDS = 10.0
# Ids decoded in one call, which takes well under a second.
_DECODED_IDS = 2**17
# How the error of a worker begins when a library is missing, or when something outside has killed the worker.
_OUR_FAULTS = ("ImportError", "ModuleNotFoundError", "PermissionError", "the process died with exit status -9")


@lru_cache(maxsize=1)
def _prompter(path: Path, plan_sha256: str) -> Prompter:
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if ceiling == resource.RLIM_INFINITY or ceiling > MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, ceiling))
    return stored_prompter(Run(path))


def _call(key: tuple[Path, str], method: str, longest: int | None, *arguments: Any) -> Any:
    return (getattr(_prompter(*key), method)(*arguments) or ())[:longest]


class SandboxedPrompter:
    def __init__(self, run: Run, workers: Workers) -> None:
        self._key, self._workers = (run.path, digests.of_bytes(run.read(layout.PLAN))), workers
        chat = run.chat_format
        self.stop_ids, self.context, self.placebo = chat.stop_ids, chat.context, run.config.prompts.placebo
        self.hidden_tokens = chat.hidden_tokens
        self._longest: int | None = None

    def cutting(self, longest: int) -> Self:
        """Prompts cut to this many ids. Above the longest on record, that bounds memory and hides no difference."""
        other = copy.copy(self)
        other._longest = longest
        return other

    def _ask(self, method: str, longest: int | None, *arguments: Any) -> Any:
        (done,) = self._workers.map(_call, [(self._key, method, longest, *arguments)], SECONDS)
        if done.error and done.error.startswith(_OUR_FAULTS):
            raise RuntimeError(done.error)
        if done.value is None:
            cause = f"took more than {SECONDS:g} seconds" if done.timed_out else f"failed: {done.error:.300}"
            raise Damaged(f"the run's tokenizer or templates {cause}")
        return done.value

    def check(self) -> None:
        self._ask("check", None)

    def plain(self, question: Question) -> Prompt:
        return tuple(self._ask("plain", self._longest, question))

    def note(self, question: Question, response: str) -> Prompt:
        return tuple(self._ask("note", self._longest, question, response))

    def revision(self, question: Question, response: str, tested: Tested) -> Prompt:
        return tuple(self._ask("revision", self._longest, question, response, tested))

    def replay(self, question: Question, note: str) -> Prompt:
        return tuple(self._ask("replay", self._longest, question, note))

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        size = max(1, _DECODED_IDS // max([1, *map(len, sequences)]))
        parts = (sequences[start : start + size] for start in range(0, len(sequences), size))
        return [text for part in parts for text in self._ask("decode", None, part)]
