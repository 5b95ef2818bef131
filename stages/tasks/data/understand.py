"""From rows to problems."""

import re
from collections import defaultdict
from string import ascii_uppercase
from typing import Any

from rshd.schemas.problem import Message, Problem
from rshd.stages.tasks.answers.options import lettered, options_in
from rshd.stages.tasks.data import options as choice
from rshd.stages.tasks.data.answers import ASKS_FOR_SEVERAL, is_worked, read_answer
from rshd.stages.tasks.data.cells import as_json, structured, text_of
from rshd.stages.tasks.data.columns import kept_columns
from rshd.stages.tasks.data.decimals import respelled
from rshd.stages.tasks.data.layout import Layout
from rshd.stages.tasks.data.names import SOLUTIONS, Column, key, value_at
from rshd.stages.tasks.data.needs import Needs
from rshd.stages.tasks.data.prompts import OPEN, RENDERED, Chat, prefills, read_chat
from rshd.stages.tasks.data.table import BadRow, Table

_DATE = re.compile(r"\d\d?[-. ]+(?:Jan|Feb|M[aä]r|Apr|Ma[yi]|Ju[nl]|Aug|Sep|O[ck]t|Nov|De[cz])|\d{4}-\d\d-\d\d")


def understand(table: Table, layout: Layout, needs: Needs, kept: list[str]) -> dict[int, Problem]:
    """A problem for each usable row. Raises `BadRow` for what is wrong with the table as a whole."""
    table.words.append(f"prompt from {_name(*filter(None, (layout.passage, layout.prompt)))}")
    chats = table.each(lambda _, cells: _chat(cells, layout))
    answers = _answers(table, layout, needs, chats)
    opening = _prefills(table, layout, chats, answers)
    options = table.each(lambda n, cells: _options(cells, layout, chats[n].prompt, answers[n]))
    if choices := {n: (answers[n], found) for n, found in options.items() if found and answers[n]}:
        table.words.append(f"options from {_name(*layout.options)}")
        typed = all(type(value_at(table.rows[n].cells, layout.answer or ())) is int for n in choices)
        answers |= choice.as_letters(table, choices, ["text"] if layout.wrong_only else list(choice.READINGS), typed)
    if needs.answer or table.source.decimal or not needs.wary:
        single = (n for n in table.rows if "," not in answers[n] or not ASKS_FOR_SEVERAL.search(chats[n].prompt))
        answers |= respelled(table, {n: answers[n] for n in single if n not in choices}, needs.wary)
    columns = kept_columns(table, layout, kept)

    def problem(number: int, cells: dict[str, Any]) -> Problem:
        chat, answer, found = chats[number], as_json(answers[number]), options[number]
        texts = tuple(as_json(found.texts)) if found else ()
        prompt = choice.with_options(chat.prompt, texts) if texts else chat.prompt
        if prompt != chat.prompt and RENDERED.search(prompt):
            raise BadRow("options cannot be added to a prompt that is already rendered; write them into it")
        if not texts and not answer.isdigit() and (shown := options_in(prompt)):
            named = choice.by_label(answer, choice.ChoiceOptions(shown, tuple(ascii_uppercase[: len(shown)])))
            answer, texts = (answer, ()) if named is None else (ascii_uppercase[named], shown)
        if needs.turns and chat.is_chat and not needs.keeps(layout.prompt[0]):
            turns = (*chat.context, Message(role="user", content=prompt))
            columns[number].setdefault("prompt", [turn.model_dump() for turn in turns])
        reference = None if needs.answer else _reference(table, layout, cells)
        made = Problem(
            prompt=prompt, answer=answer, reference=as_json(reference), context=chat.context,
            prefill=chat.reply if opening.get(chat.reply) else "", options=texts, columns=columns[number],
        )  # fmt: skip
        known = None if texts else lettered(made)
        return made.model_copy(update={"answer": known[0], "options": known[1]}) if known else made

    return table.each(problem)


def _name(*columns: Column) -> str:
    return ", ".join(repr(".".join(column)) for column in columns)


def _chat(cells: dict[str, Any], layout: Layout) -> Chat:
    chat = read_chat(value_at(cells, layout.prompt))
    if layout.passage:
        cell = structured(value_at(cells, layout.passage))
        parts = [text_of(one) for one in (cell if isinstance(cell, list) else [cell])]
        if None in parts:
            raise BadRow("the context is neither text nor a list of texts; name one value (a.b reaches inside)")
        chat = chat._replace(prompt=as_json("\n\n".join(filter(None, [*parts, chat.prompt]))))
    system = as_json(text_of(value_at(cells, layout.system))) if layout.system else None
    if system and not any(turn.role == "system" for turn in chat.context):
        return chat._replace(context=(Message(role="system", content=system), *chat.context))
    return chat


def _options(cells: dict[str, Any], layout: Layout, prompt: str, answer: str) -> choice.ChoiceOptions | None:
    values = [value_at(cells, column) for column in layout.options]
    if all(value in (None, "", [], "[]") for value in values):
        return None
    if layout.wrong_only:
        return choice.with_right_one(prompt, answer, values)
    return choice.read_options(values if len(values) > 1 else values[0])


def _reference(table: Table, layout: Layout, cells: dict[str, Any]) -> Any:
    """Only a flat file has to write a list as text. Elsewhere text is meant as text."""
    cell = value_at(cells, layout.answer) if layout.answer else None
    cell = structured(cell) if table.delimiter and len(layout.answer or ()) == 1 else cell
    return cell if isinstance(cell, list | dict) else None


def _answers(table: Table, layout: Layout, needs: Needs, chats: dict[int, Chat]) -> dict[int, str]:
    column = layout.answer

    def read(number: int, cells: dict[str, Any]) -> tuple[str, bool]:
        cell = value_at(cells, column) if column else chats[number].reply
        if not needs.answer:
            whole = _reference(table, layout, cells) or cell
            text = text_of(whole[0] if isinstance(whole, list) and len(whole) == 1 else whole)
            if not text or text.startswith(('{"', '["', "{'", "['")):
                return text or "", False
        return read_answer(cell, chats[number].prompt)

    found = table.each(read)
    marked = sum(was_marked for _, was_marked in found.values())
    mostly = 2 * marked >= len(found)
    solutions = mostly or not column or (key(column[-1]) in SOLUTIONS and not table.source.answer_column)
    numeric = table.delimiter and 2 * sum(answer.isdigit() for answer, _ in found.values()) > len(found)

    def checked(number: int, _: dict[str, Any]) -> str:
        answer, was_marked = found[number]
        if numeric and _DATE.fullmatch(answer):
            raise BadRow(f"the answer {answer} is a date among numbers; a spreadsheet may have made it of a fraction")
        unmarked = solutions and not was_marked and (is_worked(answer, mostly) or (not column and OPEN.search(answer)))
        if unmarked and (needs.answer or mostly):
            raise BadRow("the solution marks no answer; add #### or \\boxed{}, or set answer_column")
        return "" if unmarked or not (column or was_marked or needs.answer) else answer

    answers = table.each(checked)
    if column or any(answers.values()):
        origin = _name(column) if column else "the closing assistant turn"
        table.words.append(f"answer from {origin}" + ", where the solution marks it" * bool(marked))
    if lacking := sum(not answer for answer in answers.values()):
        table.words.append(f"{lacking:,} rows without one reference answer")
    return answers


def _prefills(table: Table, layout: Layout, chats: dict[int, Chat], answers: dict[int, str]) -> dict[str, bool | None]:
    shared: dict[str, set[str]] = defaultdict(set)
    for number, answer in answers.items():
        # A turn that gave the answer is a solution, whatever the setting says.
        if chats[number].reply and (layout.answer or not answer):
            shared[chats[number].reply].add(answer)
    opening = prefills(shared, key(layout.prompt[-1]), table.source.prefill)
    if None in opening.values():
        raise BadRow("the closing assistant turns may be prefills or solutions; set prefill to true or false")
    table.words += ["closing assistant turns as prefills"] * any(opening.values())
    left = any(chat.reply and not opening.get(chat.reply) for chat in chats.values())
    table.words += ["closing assistant turns left out of the prompt"] * left
    return opening
