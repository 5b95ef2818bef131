import re

SHAPE = re.compile(r"\s*<think>[^<]+</think>[^<]*\\boxed\{[^<]+\}[^<]*")


def thinks_first(completions, **kwargs):
    """1 for a single thought that is followed by a boxed result."""
    return [float(SHAPE.fullmatch(completion[0]["content"]) is not None) for completion in completions]
