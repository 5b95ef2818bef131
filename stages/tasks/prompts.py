"""The four prompts of a text task."""

from collections.abc import Mapping, Sequence
from typing import Any

from rshd.schemas.config import Config
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Message, Problem, Question
from rshd.stages.tasks import templates
from rshd.stages.tasks.chat import OPEN_THOUGHT, Chat
from rshd.stages.tasks.interface import Prompt, Prompter, Tested

MAX_EXCERPTS = 3


class TextPrompter:
    def __init__(self, chat: Chat, config: Config) -> None:
        self._chat = chat
        self._config = config
        self.stop_ids = chat.format.stop_ids
        self.context = chat.format.context
        self.placebo = config.prompts.placebo

    def _fill(self, name: str, **values: Any) -> str:
        return templates.render(f"prompts.{name}", getattr(self._config.prompts, name), values, strict=True)

    def _solver(self, question: Question, text: str) -> Prompt:
        """Student and teacher differ only inside the last user turn, so their prompts end alike."""
        turns = [*question.context, Message(role="user", content=text)]
        if self._config.prompts.system and turns[0].role != "system":
            turns.insert(0, Message(role="system", content=self._config.prompts.system))
        return self._chat.encode(turns, self._config.model.thinking)

    def _writer(self, name: str, question: Question, **values: Any) -> Prompt:
        # A system turn tells a solver how to answer, which is not what the writer is asked to do.
        earlier = [turn.content for turn in question.context if turn.role != "system"]
        problem = "\n\n".join([*earlier, question.prompt])
        text = self._fill(name, problem=problem, words=self._config.method.note_words, **values)
        return self._chat.encode([Message(role="user", content=text)], thinking=False)

    def plain(self, question: Question) -> Prompt:
        return self._solver(question, self._fill("problem", problem=question.prompt))

    def replay(self, question: Question, note: str) -> Prompt:
        problem = self._fill("problem", problem=question.prompt)
        return self._solver(question, self._fill("replay", problem=problem, note=note))

    def note(self, question: Question, response: str) -> Prompt:
        return self._writer("note", question, response=response)

    def revision(self, question: Question, response: str, tested: Tested) -> Prompt:
        excerpts = [text[-self._config.prompts.excerpt_characters :] for text in tested.failures[:MAX_EXCERPTS]]
        tally = {"passes": tested.passes, "replays": tested.replays}
        return self._writer("revision", question, response=response, note=tested.note, excerpts=excerpts, **tally)

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return self._chat.decode(sequences)

    def check(self) -> None:
        """Refuse templates that cannot be rendered, or that leave out what they are for."""
        one = Question(prompt="1")
        tested = {"note": "", "passes": 0, "replays": 1, "excerpts": [""]}
        writing = {"problem": "", "response": "", "words": 1}
        for name, values, needed in (
            ("problem", {"problem": ""}, ["problem"]),
            ("replay", {"problem": "", "note": ""}, ["problem", "note"]),
            ("note", writing, ["response"]),
            ("revision", writing | tested, []),
        ):
            without = self._fill(name, **values)
            for key in needed:
                if self._fill(name, **values | {key: "1"}) == without:
                    raise Refused(f"prompts.{name} leaves out the {key}; put {{{{ {key} }}}} in it")
        self.plain(one)
        opening = self._chat.render([Message(role="user", content=one.prompt)], thinking=False)
        if opening.rstrip().endswith(OPEN_THOUGHT) and not self._config.model.thinking:
            raise Refused("this model's chat template always opens a thinking block; set model.thinking=true")


def check_fit(prompter: Prompter, problems: Mapping[str, Sequence[Problem]]) -> None:
    """Refuse a problem that leaves no room for a response."""
    room = prompter.context - len(prompter.plain(Question(prompt="")))
    for name, rows in problems.items():
        for number, problem in enumerate(rows, start=1):
            # A token holds at least a byte, so most problems need not be tokenised to be cleared.
            if problem.context or len(problem.prompt.encode()) >= room // 2:
                length = len(prompter.plain(problem.question))
                if length >= prompter.context:
                    raise Refused(
                        f"{name} problem {number} takes {length} tokens, which fills the model's context "
                        f"of {prompter.context}; shorten or remove it"
                    )
