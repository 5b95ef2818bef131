import ast
import operator
import re
from fractions import Fraction

OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def _value(node):
    """Exact, and without `eval`: the text is a model's."""
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    return Fraction(node.value)


def _solves(expression, numbers, goal):
    if sorted(re.findall(r"\d+", expression)) != sorted(map(str, numbers)):
        return False
    try:
        return _value(ast.parse(expression.strip(), mode="eval").body) == goal
    except (ArithmeticError, AttributeError, KeyError, MemoryError, SyntaxError, TypeError, ValueError):
        return False


def score(completions, numbers, goal, **kwargs):
    answers = (re.findall(r"<answer>(.*?)</answer>", completion) for completion in completions)
    return [
        (1.0 if _solves(found[-1], given, wanted) else 0.1) if found else 0.0
        for found, given, wanted in zip(answers, numbers, goal, strict=True)
    ]


def gives_it_away(note, numbers, goal):
    """A note leaks if any run of arithmetic in it is a solution."""
    runs = re.findall(r"[\d(][\d\s()+*/-]*", note.replace("×", "*"))
    return any(_solves(run, numbers, goal) for run in runs) and "it holds a solution"
