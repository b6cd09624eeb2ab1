"""A mock handler or observer, and how a call's arguments reach it."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

from plurai_observability.records.config import ToolMode

DETECT: Any = object()
"""As a schema: take it from the handler's annotations."""

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class WrongArguments(Exception):
    """The agent called a tool with arguments that it does not take."""


@dataclass
class MockCall:
    tool: str
    args: dict[str, Any]
    """What the agent passed, by name."""
    call_id: str = ""
    mode: ToolMode = "mock"
    supplied: Mapping[str, Any] = field(default_factory=dict)
    """What a handler may also ask for: the real tool's defaults and a framework's own arguments."""
    real_parameters: frozenset[str] | None = None
    """Every name that the real tool takes, where that is known."""
    mistake: str = ""
    """Why the real tool would have refused these arguments."""


class Handler:
    def __init__(
        self, function: Callable[..., Any], input_schema: Any = DETECT, output_schema: Any = DETECT
    ) -> None:
        self.function = function
        signature = inspect.signature(function)
        everything = signature.parameters.values()
        self.parameters = {p.name: p for p in everything if p.kind not in _VARIADIC}
        self.takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in everything)
        self.required = [p.name for p in self.parameters.values() if p.default is p.empty]
        annotations = [p.annotation for p in self.parameters.values()]
        typed = self._model(annotations[0]) if len(annotations) == 1 else None
        self.input_schema: Any = typed if input_schema is DETECT else input_schema
        self.output_schema = (
            self._model(signature.return_annotation) if output_schema is DETECT else output_schema
        )

    def bind(self, call: MockCall) -> dict[str, Any]:
        """The handler's keyword arguments.

        Raises WrongArguments for the agent's mistake, and TypeError for the handler's.
        """
        args = call.args
        if self.input_schema is not None:
            model = self._validated(call)
            fields = dict(model)
            if len(self.parameters) == 1 and self._takes_whole_model(fields):
                return dict.fromkeys(self.parameters, model)
            args = fields
        # The real tool takes these, so passing them is no mistake, though the handler has no use.
        unwanted = [
            name
            for name in args
            if not (self.takes_any or name in self.parameters)
            and (name in (call.real_parameters or ()) or _is_default(call, name))
        ]
        keywords = {name: value for name, value in args.items() if name not in unwanted}
        keywords |= {
            name: value
            for name, value in call.supplied.items()
            if name in self.parameters and name not in keywords
        }
        missing = [name for name in self.required if name not in keywords]
        # Where an argument finds no parameter, one that the real tool lacks is probably misspelt.
        is_dropping = any(not _is_default(call, name) for name in unwanted)
        unfilled = (
            [name for name in self.parameters if name not in keywords] if is_dropping else missing
        )
        if call.real_parameters is not None and not call.real_parameters.issuperset(unfilled):
            lacking = [name for name in unfilled if name not in call.real_parameters]
            raise TypeError(
                f"it needs {', '.join(lacking)}, which the real tool does not take. "
                "Name the handler's parameters as the tool's are named."
            )
        unknown = [] if self.takes_any else [n for n in keywords if n not in self.parameters]
        if missing or unknown:
            raise WrongArguments(wrong_arguments(call.tool, missing, unknown))
        return keywords

    def checked(self, value: Any) -> Any:
        return value if self.output_schema is None else self.output_schema.model_validate(value)

    def described_args(self) -> dict[str, Any]:
        if self.input_schema is not None:
            fields = self.input_schema.model_fields.items()
            return {n: _described(f.annotation, f.is_required()) for n, f in fields}
        return {n: _described(p.annotation, n in self.required) for n, p in self.parameters.items()}

    def _takes_whole_model(self, fields: Mapping[str, Any]) -> bool:
        (parameter,) = self.parameters.values()
        return parameter.name not in fields or self._model(parameter.annotation) is not None

    def _validated(self, call: MockCall) -> Any:
        data: Any = call.args
        if len(data) == 1 and not data.keys() & self.input_schema.model_fields.keys():
            # The real tool takes the model as its one parameter.
            (inner,) = data.values()
            if isinstance(inner, Mapping) or hasattr(inner, "model_dump"):
                data = inner
        try:
            return self.input_schema.model_validate(data, from_attributes=True)
        except ValueError as error:
            raise WrongArguments(f"Invalid arguments for {call.tool}: {error}") from error

    def _model(self, annotation: Any) -> Any:
        """The annotation, if it is a Pydantic model."""
        if isinstance(annotation, str):
            with contextlib.suppress(Exception):
                annotation = eval(annotation, inspect.unwrap(self.function).__globals__)
        is_model = isinstance(annotation, type) and hasattr(annotation, "model_validate")
        return annotation if is_model else None


class Observer:
    """Is given, by parameter name, `result`, `args` or any one argument of the real call."""

    def __init__(
        self, function: Callable[..., Any], capture: Callable[[Any], Any] | None = None
    ) -> None:
        self.handler = Handler(function, None, None)
        self._capture = capture

    def __call__(self, call: MockCall, result: Any) -> Any:
        handler = self.handler
        captured = self._capture(result) if self._capture else result
        offered = {"args": call.args, **call.supplied, **call.args, "result": captured}
        keywords = {name: offered[name] for name in handler.parameters if name in offered}
        if handler.takes_any:
            keywords = {**call.args, "result": captured, **keywords}
        missing = [name for name in handler.required if name not in keywords]
        if len(missing) == 1 and "result" not in handler.parameters:
            keywords[missing[0]] = captured
        return handler.function(**keywords)


def wrong_arguments(tool: str, missing: list[str], unknown: list[str]) -> str:
    parts = [f"missing {', '.join(missing)}"] * bool(missing)
    parts += [f"unexpected {', '.join(unknown)}"] * bool(unknown)
    return f"Invalid arguments for {tool}: {'; '.join(parts)}."


def _is_default(call: MockCall, name: str) -> bool:
    return name in call.supplied and (call.supplied[name] == call.args.get(name)) is True


def _described(annotation: Any, required: bool) -> dict[str, Any]:
    if annotation is Parameter.empty:
        annotation = "any"
    name = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return {"type": name} if required else {"type": name, "required": False}
