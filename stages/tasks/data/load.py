"""From a data source to problems."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rshd.schemas.data import DataSource
from rshd.schemas.errors import Refused
from rshd.schemas.graders import BUILT_IN, Graders, items_of
from rshd.schemas.problem import Message, Problem
from rshd.stages.tasks.answers.options import lettered
from rshd.stages.tasks.data import names
from rshd.stages.tasks.data.answers import as_letters, check_decimal_commas, is_worked, read_answer
from rshd.stages.tasks.data.cells import as_json, text_of
from rshd.stages.tasks.data.columns import kept_columns
from rshd.stages.tasks.data.files import SUFFIXES, read_file, suffix_of
from rshd.stages.tasks.data.hub import read_set
from rshd.stages.tasks.data.layout import Layout, recognise
from rshd.stages.tasks.data.options import ChoiceOptions, read_options, with_options
from rshd.stages.tasks.data.prompts import Chat, first_given_away, prefills, read_chat
from rshd.stages.tasks.data.table import BadRow, Table

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A hub name may hold dots, as in Qwen2.5-data, but hardly ends like a file.
_FILE_ENDING = re.compile(r"\.[a-zA-Z]{2,8}$")


@dataclass(frozen=True)
class Loaded:
    problems: tuple[Problem, ...]
    layout: str
    """How the source was understood, in words."""
    sha256: str | None
    """Of the file's bytes; None for a hub data set or a folder."""


def load(source: DataSource, graders: Graders = "auto") -> Loaded:
    table = _table(source)
    loaded = understand(table, source, needs_answer(graders))
    if given := first_given_away(loaded.problems):
        cause = f"the prompt contains its own marked solution ({given[1][:60]!r}); remove it from the prompt"
        raise table.refusal(table.rows[given[0]], cause)
    return loaded


def needs_answer(graders: Graders) -> bool:
    return any(item.name in (*BUILT_IN, "auto") for item in items_of(graders))


def understand(table: Table, source: DataSource, required: bool) -> Loaded:
    """One problem for each row, in order."""
    try:
        layout = recognise(table, source, required)
    except BadRow as error:
        raise Refused(f"{table.name}: {error}") from error
    columns = table.each(kept_columns(table, layout))
    chats = table.each(lambda cells: _chat(cells, layout))
    answers, origin = _answers(table, layout, chats, chosen=bool(source.answer_column), required=required)
    words = [table.format, f"prompt from {_name(layout.prompt)}", origin]
    shared: dict[str, set[str]] = {}
    for chat, answer in zip(chats, answers, strict=True):
        if chat.reply:
            shared.setdefault(chat.reply, set()).add(answer)
    opens = prefills(shared, names.key(layout.prompt[-1]), source.prefill)
    if None in opens.values():
        raise Refused(f"{table.name}: the closing assistant turns may be prefills or solutions; set prefill")
    if any(opens.values()):
        words.append("closing assistant turns as prefills")
    if not all(opens.values()):
        words.append("closing assistant turns left out of the prompt")
    chats = [chat if opens.get(chat.reply) else chat._replace(reply="") for chat in chats]
    cells = [names.value_at(row.cells, layout.answer) if layout.answer and not required else None for row in table.rows]
    references = [as_json(cell) if isinstance(cell, list | dict) else None for cell in cells]
    options = table.each(lambda cells: _options(cells, layout))
    if layout.options:
        integers = all(type(names.value_at(row.cells, layout.answer or ())) is int for row in table.rows)
        answers, reading = as_letters(table, answers, options, integers=integers)
        words.append(f"options from {', '.join(map(_name, layout.options))}, the right one given by its {reading}")
    problems = tuple(map(_problem, chats, answers, options, columns, references))
    return Loaded(problems, "; ".join(words), table.sha256)


def _table(source: DataSource) -> Table:
    wanted = [source.prompt_column] if source.prompt_column else names.PROMPTS
    path = Path(source.path).expanduser()
    if path.is_dir():
        return read_set(source.model_copy(update={"path": str(path)}), wanted)
    like_a_file = suffix_of(source.path) in SUFFIXES or _FILE_ENDING.search(source.path) or path.parent.is_dir()
    if not path.exists() and _HUB_NAME.fullmatch(source.path) and not like_a_file:
        return read_set(source, wanted)
    if path.exists() and (source.subset or source.split or source.revision):
        raise Refused(f"{source.path}: a single file has no subset, split or revision; remove that setting")
    return read_file(path, wanted, source.limit)


def _name(column: names.Column) -> str:
    return repr(".".join(column))


def _chat(cells: dict[str, Any], layout: Layout) -> Chat:
    chat = read_chat(names.value_at(cells, layout.prompt))
    system = text_of(names.value_at(cells, layout.system)) if layout.system else None
    if system and not any(turn.role == "system" for turn in chat.context):
        return chat._replace(context=(Message(role="system", content=system), *chat.context))
    return chat


def _options(cells: dict[str, Any], layout: Layout) -> ChoiceOptions | None:
    values = [names.value_at(cells, column) for column in layout.options]
    if all(value in (None, "", []) for value in values):
        return None
    return read_options(values if len(values) > 1 else values[0])


def _answers(table: Table, layout: Layout, chats: list[Chat], *, chosen: bool, required: bool) -> tuple[list[str], str]:
    column, replies = layout.answer, iter(chats)

    def read(cells: dict[str, Any]) -> tuple[str, bool]:
        cell = names.value_at(cells, column) if column else next(replies).reply
        if not required and not text_of(cell):
            return "", False
        answer, marked = read_answer(cell)
        return ("", False) if not (required or column or marked) else (answer, marked)

    found = table.each(read)
    marked = sum(was_marked for _, was_marked in found)
    solutions = 2 * marked >= len(found) or not column or (names.key(column[-1]) in names.SOLUTIONS and not chosen)
    for row, (answer, was_marked) in zip(table.rows, found, strict=True):
        if required and solutions and not was_marked and is_worked(answer):
            cause = "the solution marks no answer; add #### or \\boxed{}, or set answer_column"
            raise table.refusal(row, cause)
    answers = ["" if solutions and not marks and is_worked(answer) else answer for answer, marks in found]
    check_decimal_commas(table, answers)
    origin = f"answer from {_name(column) if column else 'the closing assistant turn'}"
    return answers, origin + (", where #### or a box marks it" if marked else "")


def _problem(
    chat: Chat, answer: str, options: ChoiceOptions | None, columns: dict[str, Any], reference: Any
) -> Problem:
    texts = options.texts if options else ()
    prompt = with_options(chat.prompt, texts) if texts else chat.prompt
    problem = Problem(
        prompt=prompt,
        answer=answer,
        context=chat.context,
        options=texts,
        columns=columns,
        prefill=chat.reply,
        reference=reference,
    )
    if not texts and (found := lettered(problem)):
        return problem.model_copy(update={"answer": found[0], "options": found[1]})
    return problem
