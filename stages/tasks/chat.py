"""Messages to token ids and back, from the run's own copy of the tokenizer and chat template."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from tokenizers import Tokenizer

from rshd.schemas.errors import Damaged, Refused
from rshd.schemas.problem import Message
from rshd.schemas.statements import ChatFormat
from rshd.stages.tasks import templates

OPEN_THOUGHT, CLOSE_THOUGHT = "<think>", "</think>"
# Unicode noncharacters. One carries quoted control tokens through the template; the other marks a place in its output.
_MARK, _PLACE = "\ufdd0", "\ufdd1"


def final_text(text: str, thinking: bool) -> str:
    """What follows the thinking block. A block that never closes has no answer."""
    _, closed, after = text.rpartition(CLOSE_THOUGHT)
    return "" if OPEN_THOUGHT in after or (thinking and not closed) else after.strip()


class Chat:
    def __init__(self, tokenizer: bytes, chat_format: ChatFormat) -> None:
        self.format = chat_format
        self._source = tokenizer
        self._tokenizer = self._load()
        special = [token.content for token in self._tokenizer.get_added_tokens_decoder().values() if token.special]
        self._quotable = sorted([*special, _MARK], key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, self._quotable)))

    def _load(self) -> Tokenizer:
        try:
            return Tokenizer.from_buffer(self._source)
        except Exception as error:  # The library raises no narrower type.
            raise Damaged(f"the tokenizer cannot be read: {error}") from None

    @cached_property
    def _literal(self) -> Tokenizer:
        tokenizer = self._load()
        tokenizer.encode_special_tokens = True
        return tokenizer

    def quote(self, text: str) -> str:
        """A control token spelled out inside it stays text, so that a note cannot open a turn of its own."""
        return self._special.sub(lambda token: f"{_MARK}{self._quotable.index(token[0])}{_MARK}", text)

    def verbatim(self, text: str) -> str:
        """For text of the user's own, whose control tokens are meant."""
        return text.replace(_MARK, self.quote(_MARK))

    def _templated(self, turns: Sequence[tuple[str, str]], thinking: bool, to_answer: bool) -> str:
        if self.format.template is None:
            return "".join(f"{content}\n\n" for _, content in turns)
        messages = [{"role": role, "content": content} for role, content in turns]
        values = {"messages": messages, "add_generation_prompt": to_answer, "tools": None, "documents": None}
        switches = dict.fromkeys(("enable_thinking", "thinking"), thinking)
        known = self.format.special_tokens | values | switches
        return templates.render("the model's chat template", self.format.template, known, strict=False)

    def render(self, messages: Sequence[Message], thinking: bool, prefill: str = "") -> str:
        """With a prefill, the assistant's turn is rendered up to its end, as transformers continues a message."""
        turns: list[tuple[str, str]] = [(message.role, self.quote(message.content)) for message in messages]
        if not prefill:
            return self._templated(turns, thinking, True)
        opened, found, _ = self._templated([*turns, ("assistant", prefill + _PLACE)], thinking, False).rpartition(
            _PLACE
        )
        if not (found and opened.endswith(prefill.lstrip())):
            raise Refused(f"the model's chat template drops the prefill {prefill!r:.80}; use prompts.format=plain")
        return opened

    def _frame(self, *roles: str) -> list[str]:
        """What the template puts around and between turns of these roles."""
        return self._templated([(role, _PLACE) for role in roles], False, roles[-1] == "user").split(_PLACE)

    def turn_end(self) -> int | None:
        """The control token with which the template closes the assistant's turn."""
        closing = self._special.match(self._frame("user", "assistant")[-1].lstrip())
        return self._tokenizer.token_to_id(closing[0]) if closing else None

    @cached_property
    def _user_turn(self) -> re.Pattern[str]:
        first, to_answer = self._frame("user")[-2:]
        *_, answered, again, _ = self._frame("user", "assistant", "user")
        opener = os.path.commonprefix([first[::-1], again[::-1]])[::-1].lstrip()  # noqa: RUF071 (not paths)
        closer = os.path.commonprefix([to_answer, answered]).rstrip()  # noqa: RUF071
        return re.compile(f"(.*{re.escape(opener)})(.*?)({re.escape(closer)}.*)" if opener and closer else "(?!)", re.S)

    def last_user_turn(self, rendered: str) -> tuple[str, str, str] | None:
        """In a prompt that the template has already rendered: what is before the turn's text, it, and the rest."""
        found = self._user_turn.fullmatch(rendered) if self.format.template else None
        return (found[1], found[2], found[3]) if found else None

    def tokenize(self, text: str, with_start: bool) -> tuple[int, ...]:
        """`with_start` lets the tokenizer add its start token, which a chat template writes itself."""
        ids: list[int] = []
        for number, piece in enumerate(text.split(_MARK)):
            if number % 2:
                ids += self._literal.encode(self._quotable[int(piece)], add_special_tokens=False).ids
            else:
                ids += self._tokenizer.encode_batch_fast([piece], add_special_tokens=with_start and not number)[0].ids
        return tuple(ids)

    def encode(self, messages: Sequence[Message], thinking: bool, prefill: str = "") -> tuple[int, ...]:
        return self.tokenize(self.render(messages, thinking, self.verbatim(prefill)), self.format.template is None)

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        bodies = [ids[:-1] if ids and ids[-1] in self.format.stop_ids else ids for ids in sequences]
        return list(self._tokenizer.decode_batch(bodies, skip_special_tokens=False))
