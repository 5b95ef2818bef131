"""The units that can tell two quantities apart, and their sizes."""

import re
from functools import lru_cache

# For each dimension, the names of its units and their sizes in the smallest. A plural s may follow a name.
DIMENSIONS = (
    {"cent": 1, "dollar": 100},
    {"pence": 1, "pound|lb": 100},
    {"s|sec|second": 1, "min|minute": 60, "h|hr|hour": 3600},
    {"mm|millimet(?:er|re)": 1, "cm|centimet(?:er|re)": 10, "m|met(?:er|re)": 1000, "km|kilomet(?:er|re)": 10**6},
    {"mg|milligram": 1, "g|gram": 1000, "kg|kilogram": 10**6},
    {"ml|millilit(?:er|re)": 1, "l|lit(?:er|re)": 1000},
    {"in|inch|inche": 1, "ft|foot|feet": 12, "yd|yard": 36},
)
UNCONVERTED = ("mi|mile", "oz|ounce", "day", "week", "month", "year", "am", "pm", "mph", "degree", "radian")


@lru_cache(maxsize=4096)
def unit(word: str) -> str | None:
    """The names of the unit that a word spells, if it is a known one."""
    known = [*(names for sizes in DIMENSIONS for names in sizes), *UNCONVERTED]
    return next((names for names in known if re.fullmatch(f"(?:{names})s?", word, re.I)), None)
