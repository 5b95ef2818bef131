"""Which of a row's columns a user's function reads, worked out from its source without running it."""

import ast
from collections.abc import Iterator

# verl passes a part of each of these under another name.
VERL = {"data_source", "reward_model"}
_REFLECTION = {"locals", "vars", "eval", "exec", "globals", "_getframe", "currentframe"}


def columns_read(source: bytes, name: str) -> set[str] | None:
    """None if it may read any: it is imported, wrapped or made at run time, or it hands its **kwargs on."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    function = _definition(module, name)
    if function is None or function.decorator_list or function.args.vararg:
        return None
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    used = [node.id for node in nodes if isinstance(node, ast.Name)]
    if _REFLECTION & {*used, *(node.attr for node in nodes if isinstance(node, ast.Attribute))}:
        return None
    rest = function.args.kwarg.arg if function.args.kwarg else None
    keys = [key for node in nodes for mapping, key in _looked_up(node) if mapping == rest]
    if used.count(rest or "") > len(keys):
        return None
    parameters = {one.arg for one in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)}
    read = parameters | set(keys)
    if {"completions", "completion_ids", "note"} & parameters:
        return read
    # verl's extra_info often holds a worked solution, or an index that makes every repeat of a row differ.
    wanted = {"extra_info", "extra_infos"} & {*used, *keys}
    return read - {"extra_info"} | VERL | ({"extra_info"} if wanted else set())


def _definition(module: ast.Module, name: str) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    """The module's function of that name, if nothing else binds the name."""
    binders = [
        node
        for node in ast.walk(module)
        if (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name)
        or (getattr(node, "asname", None) or getattr(node, "name", None)) in (name, "*")
    ]
    match binders:
        case [ast.FunctionDef() | ast.AsyncFunctionDef() as function] if function in module.body:
            return function
    return None


def _looked_up(node: ast.AST) -> Iterator[tuple[str, str]]:
    """A mapping's name and the literal key that is asked of it."""
    match node:
        case (
            ast.Subscript(value=ast.Name(id=mapping), slice=ast.Constant(value=str(key)))
            | ast.Compare(
                left=ast.Constant(value=str(key)), ops=[ast.In() | ast.NotIn()], comparators=[ast.Name(id=mapping)]
            )
            | ast.Call(
                func=ast.Attribute(value=ast.Name(id=mapping), attr="get" | "pop"),
                args=[ast.Constant(value=str(key)), *_],
            )
        ):
            yield mapping, key
