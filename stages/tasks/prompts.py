"""The four prompts of a text task."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rshd.schemas.config import Config, PromptConfig
from rshd.schemas.errors import Refused
from rshd.schemas.problem import Message, Problem, Question
from rshd.stages.tasks import templates
from rshd.stages.tasks.chat import OPEN_THOUGHT, Chat
from rshd.stages.tasks.data.prompts import RENDERED
from rshd.stages.tasks.interface import Prompt, Prompter, Tested

MAX_EXCERPTS = 3
# More than a chat template adds to one turn.
_TURN_TOKENS = 32
_RENDERED = re.compile(rf"\s*({RENDERED.pattern})")
# A plain prompt ends where its completion begins, so by default its note goes in front.
_NOTE_FIRST = "Keep this in mind, without mentioning it: {{ note }}\n\n{{ problem }}"


class TextPrompter:
    def __init__(self, chat: Chat, config: Config) -> None:
        self._chat = chat
        self._config = config
        self.stop_ids = chat.format.stop_ids
        self.hidden_tokens = chat.format.hidden_tokens
        self.context = chat.format.context
        self.placebo = config.prompts.placebo

    def _fill(self, name: str, **values: Any) -> str:
        return templates.render(f"prompts.{name}", getattr(self._config.prompts, name), values, strict=True)

    def _rendered(self, question: Question) -> tuple[str, str, str] | None:
        """The parts of a prompt that already is in a chat format."""
        if self._config.prompts.format == "chat" or question.context or not _RENDERED.match(question.prompt):
            return None
        parts = self._chat.last_user_turn(question.prompt)
        if parts is None and self._config.prompts.format == "auto":
            raise Refused(
                f"the prompt {question.prompt!r:.60} is already in a chat format, but not in this model's. Give the "
                "problems as text or as messages, or set prompts.format=plain to use them as they are"
            )
        if parts and self._config.prompts.system:
            raise Refused("prompts.system cannot be added to prompts that are already rendered; leave it out")
        return parts

    def _solver(self, question: Question, note: str | None) -> Prompt:
        """Student and teacher differ only inside the problem's own turn, so their prompts end alike."""
        prompts, chat, rendered = self._config.prompts, self._chat, self._rendered(question)
        plain = prompts.format == "plain" or (prompts.format == "auto" and chat.format.template is None)
        text = self._fill("problem", problem=rendered[1] if rendered else question.prompt)
        prefill = question.prefill or prompts.prefill
        if rendered or plain:
            before, _, after = rendered or ("".join(f"{turn.content}\n\n" for turn in self._earlier(question)), "", "")
            text = chat.verbatim(text)
            if note is not None:
                template = _NOTE_FIRST if not rendered and prompts.replay == PromptConfig().replay else prompts.replay
                text = templates.render(
                    "prompts.replay", template, {"problem": text, "note": chat.quote(note)}, strict=True
                )
            whole = chat.verbatim(before) + text + chat.verbatim(after + prefill)
            return chat.tokenize(whole, with_start=not _RENDERED.match(whole))
        text = text if note is None else self._fill("replay", problem=text, note=note)
        turns = [*self._earlier(question), Message(role="user", content=text)]
        return chat.encode(turns, self._config.model.thinking, prefill)

    def _earlier(self, question: Question) -> list[Message]:
        system, turns = self._config.prompts.system, list(question.context)
        return (
            [Message(role="system", content=system), *turns]
            if system and not (turns and turns[0].role == "system")
            else turns
        )

    def _writer(self, name: str, question: Question, response: str, **values: Any) -> Prompt:
        # A system turn tells a solver how to answer, which is not what the writer is asked to do.
        earlier, rendered = (
            [turn.content for turn in question.context if turn.role != "system"],
            self._rendered(question),
        )
        problem = "\n\n".join([*earlier, rendered[1] if rendered else question.prompt])
        response = (question.prefill or self._config.prompts.prefill) + response
        text = self._fill(name, problem=problem, response=response, words=self._config.method.note_words, **values)
        return self._chat.encode([Message(role="user", content=text)], thinking=False)

    def plain(self, question: Question) -> Prompt:
        return self._solver(question, None)

    def replay(self, question: Question, note: str) -> Prompt:
        return self._solver(question, note)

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
        chats = self._config.prompts.format != "plain"
        if chats and opening.rstrip().endswith(OPEN_THOUGHT) and not self._config.model.thinking:
            raise Refused("this model's chat template always opens a thinking block; set model.thinking=true")


def check_fit(prompter: Prompter, problems: Mapping[str, Sequence[Problem]]) -> None:
    """Refuse a problem that leaves no room for a response."""
    room = prompter.context - len(prompter.plain(Question(prompt="")))
    for name, rows in problems.items():
        for number, problem in enumerate(rows, start=1):
            # A token holds at least a byte, so most problems need not be tokenised to be cleared.
            texts = [problem.prompt, problem.prefill, *(turn.content for turn in problem.context)]
            size = sum(len(text.encode()) for text in texts) + _TURN_TOKENS * len(problem.context)
            if size >= room // 2 or _RENDERED.match(problem.prompt):
                length = len(prompter.plain(problem.question))
                if length >= prompter.context:
                    raise Refused(
                        f"{name} problem {number} takes {length} tokens, which fills the model's context "
                        f"of {prompter.context}; shorten or remove it"
                    )
