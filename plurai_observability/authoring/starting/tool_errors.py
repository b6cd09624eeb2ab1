"""Reads from a tool's source whether its failures reach the agent as results.

A mock replaces the whole body, with its `try`. Without this, an injected fault would crash an agent
that copes in production.
"""

import ast
import inspect
import textwrap
from typing import Any

# A framework gives these to the model, as it does a result.
_FOR_THE_MODEL = ("ModelRetry",)


def returns_its_errors(function: Any) -> bool:
    """Whether the body has a `try` that catches every exception and hands it to the model.

    A narrower `except` says nothing of an outage, so it does not count.
    """
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    return _is_guarded(definition.body)


def _is_guarded(body: list[ast.stmt]) -> bool:
    """A `try` that other calls follow may guard only an aside, such as a look in a cache."""
    for statement in reversed(body):
        if isinstance(statement, ast.Try):
            return any(_catches_all(each) and _answers(each) for each in statement.handlers)
        if isinstance(statement, ast.With | ast.AsyncWith):
            return _is_guarded(statement.body)
        if any(isinstance(node, ast.Call | ast.Await) for node in ast.walk(statement)):
            return False
    return False


def _catches_all(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or ast.unparse(handler.type) in ("Exception", "BaseException")


def _answers(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    if isinstance(last, ast.Raise) and isinstance(last.exc, ast.Call):
        return ast.unparse(last.exc.func).rpartition(".")[2] in _FOR_THE_MODEL
    return isinstance(last, ast.Return)
