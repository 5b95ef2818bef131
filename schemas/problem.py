"""Problems, and the part of one that the policy may see."""

from typing import Literal

from pydantic import JsonValue

from rshd.schemas.base import Frozen


class Message(Frozen):
    role: Literal["system", "user", "assistant"]
    content: str


class Question(Frozen):
    """All that prompts are built from. It has no field that could hold an answer or a solution."""

    prompt: str
    context: tuple[Message, ...] = ()
    prefill: str = ""


class Problem(Frozen):
    prompt: str
    """The last user turn. Options of a multiple-choice problem are written out in it as `A. ...` lines."""
    answer: str
    """The reference as text: a letter for multiple choice, empty if there is none. For graders and screen only."""
    reference: JsonValue = None
    """A ground truth that is a list or a mapping, as the data gives it. Only the user's own functions read it."""
    context: tuple[Message, ...] = ()
    """Chat turns that come before the prompt."""
    prefill: str = ""
    """The opening of the assistant's turn, which the policy continues."""
    options: tuple[str, ...] = ()
    columns: dict[str, JsonValue] = {}
    """The source row's columns, for the user's own grader and for splitting evaluation results."""

    @property
    def question(self) -> Question:
        return Question(prompt=self.prompt, context=self.context, prefill=self.prefill)
