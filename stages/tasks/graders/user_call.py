"""Calling a reward function the way TRL or verl would, or a screen. All of this runs inside a worker."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, Any, Self, SupportsFloat, SupportsIndex

from rshd.stages.tasks.graders.user_module import Target, load

if TYPE_CHECKING:
    import asyncio

Reward = float | str | None
"""A finite reward, or what is wrong with the result, or None where the function does not apply."""

_TRL = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
_VERL_BATCH = tuple(f"{name}s" for name in _VERL)
# Sums and squares of rewards up to this stay finite.
_LARGEST = 1e30
_SCREEN = ("note", "problem")
# A function that asks for one of these gets the reference, if the data has no column of that name.
_REFERENCE = ("answer", "answers", "solution", "solutions", "ground_truth")


class Form(Enum):
    TRL = auto()
    VERL = auto()
    VERL_BATCH = auto()
    SCREEN = auto()


@dataclass(frozen=True)
class GradedProblem:
    prompt: str
    messages: list[dict[str, str]]
    conversational: bool
    answer: Any
    columns: dict[str, Any]


class _Character(str):
    """A character of a `_Text` that also answers as the message holding that text."""

    message: dict[str, str]

    def __getitem__(self, key: SupportsIndex | slice | str) -> str:
        return self.message[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self.message.get(key, default)


class _Text(str):
    """A string for which `text[0]["content"]` works too.

    A flat file does not say which of TRL's two forms its reward function was written for, and trying one
    first would give silent zeros from a function that catches its own exceptions.
    """

    role: str

    @classmethod
    def of(cls, role: str, content: str) -> Self:
        text = cls(content)
        text.role = role
        return text

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        if key not in (0, -1):
            return super().__getitem__(key)
        character = _Character(super().__getitem__(key) if self else "")
        character.message = {"role": self.role, "content": str(self)}
        return character


def _named(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.items()
    return {name: p for name, p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _response_parameter(named: Sequence[str]) -> str | None:
    """verl's own scorers have several names for it, and all put it just before `ground_truth`."""
    if "solution_str" in named:
        return "solution_str"
    return named[named.index("ground_truth") - 1] if "ground_truth" in named[1:] else None


def _form(function: Callable[..., Any]) -> Form | None:
    named = list(_named(function))
    if "completions" in named or "completion_ids" in named:
        return Form.TRL
    if "solution_strs" in named:
        return Form.VERL_BATCH
    if _response_parameter(named):
        return Form.VERL
    return Form.TRL if _takes_any(function) else None


def describe(target: Target, screens: bool, columns: Sequence[str] | None) -> Form | str:
    """How the function is called, or what makes it unusable."""
    function = load(target)
    named = _named(function)
    form = (Form.SCREEN if "note" in named else None) if screens else _form(function)
    if form is None:
        graders = "TRL's (completions, **kwargs) or verl's (data_source, solution_str, ground_truth, extra_info)"
        return f"it takes ({', '.join(named)}); write it as {'(note, problem, **columns)' if screens else graders}"
    if columns is None:
        return form
    data = (*_REFERENCE, *(column.casefold() for column in columns))
    known = {
        Form.TRL: (*_TRL, *data),
        Form.VERL: (*_VERL, _response_parameter(list(named))),
        Form.VERL_BATCH: _VERL_BATCH,
        Form.SCREEN: (*_SCREEN, *data),
    }[form]
    missing = [name for name, one in named.items() if one.default is one.empty and name.casefold() not in known]
    listed = f"; the data's columns are {', '.join(columns)}" if form in (Form.TRL, Form.SCREEN) else ""
    return f"nothing supplies its parameter {missing[0]!r}{listed}" if missing else form


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


@cache
def _runner() -> "asyncio.Runner":
    """One event loop for the worker's life, since clients and locks stay bound to their first."""
    import asyncio

    return asyncio.Runner()


def _invoke(function: Callable[..., Any], offered: dict[str, Any]) -> Any:
    named = _named(function)
    keywords = offered if _takes_any(function) else {k: v for k, v in offered.items() if k in named}
    result = function(**keywords)
    return _runner().run(result) if inspect.iscoroutine(result) else result


def _reward(value: Any) -> Reward:
    if isinstance(value, dict):
        return _reward(value["score"]) if "score" in value else "the grader's dict has no 'score'"
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, SupportsFloat):
        return f"the grader returned a {type(value).__name__}, not a number"
    if abs(float(value)) > _LARGEST:
        return f"the grader returned a reward beyond {_LARGEST:g}"
    return None if math.isnan(value) else float(value) + 0.0


def _rewards(result: Any, size: int) -> list[Reward]:
    if isinstance(result, str | dict) or not isinstance(result, Iterable):
        return [f"the grader returned a {type(result).__name__}, not a list of rewards"] * size
    rewards = [_reward(value) for value in result]
    if len(rewards) != size:
        return [f"the grader returned {len(rewards)} rewards for {size} completions"] * size
    return rewards


def _verl_values(task: GradedProblem, response: str) -> dict[str, Any]:
    model = task.columns.get("reward_model")
    truth = model.get("ground_truth", task.answer) if isinstance(model, dict) else task.answer
    values = task.columns.get("data_source", ""), response, truth, task.columns.get("extra_info") or {}
    return dict(zip(_VERL, values, strict=True))


def call_verl(target: Target, task: GradedProblem, responses: list[str], ids: list[list[int]]) -> list[Reward]:
    """For one response. Of a tuple, verl takes the first item."""
    function, values = load(target), _verl_values(task, responses[0])
    values[_response_parameter(list(_named(function))) or ""] = values.pop("solution_str")
    result = _invoke(function, values)
    return [_reward(result[0] if isinstance(result, tuple | list) and result else result)]


def call_verl_batch(target: Target, task: GradedProblem, responses: list[str], ids: list[list[int]]) -> list[Reward]:
    rows = [_verl_values(task, response) for response in responses]
    return _rewards(_invoke(load(target), {f"{name}s": [row[name] for row in rows] for name in _VERL}), len(rows))


def _columns(function: Callable[..., Any], task: GradedProblem) -> dict[str, Any]:
    any_case = {name.casefold(): value for name, value in task.columns.items()}
    columns = {name: value for name, value in (any_case | task.columns).items() if name not in ("prompt", "completion")}
    for name, parameter in _named(function).items():
        if name.casefold() in any_case:
            columns.setdefault(name, any_case[name.casefold()])
        elif name in _REFERENCE:
            columns[name] = task.answer
        elif parameter.default is parameter.empty:
            columns[name] = None
    return columns


def call_screen(target: Target, task: GradedProblem, note: str) -> str | None:
    """Why the note leaks, if it does."""
    function = load(target)
    result = _invoke(function, _columns(function, task) | {"note": note, "problem": task.prompt})
    return (result if isinstance(result, str) else "flagged by the run's own screen") if result else None


def call_trl(target: Target, task: GradedProblem, responses: list[str], ids: list[list[int]]) -> list[Reward]:
    function, size = load(target), len(responses)
    shared = {name: [value] * size for name, value in _columns(function, task).items()}
    common = shared | {
        "completion_ids": ids,
        "trainer_state": None,
        "log_extra": _ignore,
        "log_metric": _ignore,
    }
    chat = {
        "prompts": [task.messages] * size,
        "completions": [[{"role": "assistant", "content": text}] for text in responses],
    }
    flat = {
        "prompts": [_Text.of("user", task.prompt)] * size,
        "completions": [_Text.of("assistant", text) for text in responses],
    }
    try:
        result = _invoke(function, common | (chat if task.conversational else flat))
    except (TypeError, AttributeError, AssertionError) as error:
        if task.conversational:
            raise
        # It may loop over the messages, which only real lists allow.
        try:
            result = _invoke(function, common | chat)
        except Exception:
            raise error from None
    return _rewards(result, size)


def _ignore(*_: object, **__: object) -> None:
    """Stands in for TRL's logging hooks."""
