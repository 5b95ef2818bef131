"""Reference numbers in another country's spelling, brought to the one that graders read."""

import re
from collections.abc import Mapping

from rshd.stages.tasks.data.table import Table

_QUANTITY = re.compile(r"([-−+$€£ ]{0,3})(\d[\d.,'’\s]{0,40}\d)(\s?[^\d,;\\{}()\[\]]{0,12})")
_SPELLINGS = {
    "point": re.compile(r"(\d+|[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    "comma": re.compile(r"(\d+|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,(\d+))?"),
}
_LISTS = re.compile(r"\\|\d, +-?\d|\d,-\d")


def _readings(answer: str) -> dict[str, str]:
    """The answer with a plain number, under each decimal sign that fits it."""
    if not (quantity := _QUANTITY.fullmatch(answer.replace("{,}", ","))):
        return {}
    fits = {sign: fit for sign, spelling in _SPELLINGS.items() if (fit := spelling.fullmatch(quantity[2]))}
    plain = {sign: re.sub(r"\D", "", fit[1]) + (f".{fit[2]}" if fit[2] else "") for sign, fit in fits.items()}
    return {sign: quantity[1] + number + quantity[3] for sign, number in plain.items()}


def respelled(table: Table, answers: Mapping[int, str], wary: bool) -> dict[int, str]:
    """1.234,5 can be read one way only. 1,5 may also be a list, and 1.234 either number: the other rows tell."""
    readings = {n: found for n, answer in answers.items() if not answer.isdigit() and (found := _readings(answer))}
    commas = {number for number, found in readings.items() if list(found) == ["comma"]}
    certain = {number for number in commas if re.search(r"\d[.'’\s]\d{3},|\{,\}", answers[number])}
    points = any(list(found) == ["point"] for found in readings.values())
    sign = table.source.decimal or ("comma" if certain and not points else None)
    # Spreadsheets separate cells by semicolons where the comma is the decimal sign.
    doubt = (table.delimiter == ";" and not points) or (
        wary and commas and not any(map(_LISTS.search, answers.values()))
    )
    changed = {}
    for number, found in readings.items():
        answer = answers[number]
        if "comma" in found and (sign == "comma" or number in certain):
            changed[number] = found["comma"]
        elif doubt and not sign and (number in commas or (len(set(found.values())) > 1 and not points)):
            table.reject(number, f"the answer {answer} may be a decimal or not; set decimal to comma or point")
        elif "point" in found and re.search(r"\d['’\xa0\u2009\u202f]\d", answer):
            changed[number] = found["point"]
    table.words += ["answers with a decimal comma"] * (sign == "comma" or bool(certain))
    return changed
