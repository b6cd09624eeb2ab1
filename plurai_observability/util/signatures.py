"""Derives a tool's description and JSON Schema from a method, and checks arguments against it.

It needs pydantic, so code that runs in a child or inside a Runtime imports it only when needed.
"""

import inspect
import re
import textwrap
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from plurai_observability.util.errors import UsageError

_GOOGLE_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n?|\n)+)", re.M)
_GOOGLE_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", re.M)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*(?:\n[ \t]+.*)*)\n?", re.M)


class InvalidArguments(ValueError):
    """An action was refused before it ran, so evals do not count the call as made."""


class Signature:
    def __init__(self, method: Callable[..., Any], *, skip_variadic: bool = False) -> None:
        """`method` is bound. Raises UsageError for parameters that JSON cannot fill."""
        self._skip_variadic = skip_variadic
        self.description, described = _read_docstring(inspect.getdoc(method) or "")
        self._names: list[str] = []
        try:
            # Under aliases, since a parameter may be called `schema`, `copy` or `_id`.
            fields: dict[str, Any] = {
                f"field_{index}": field
                for index, field in enumerate(self._fields(method, described))
            }
            self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
            self.parameters = self._model.model_json_schema(schema_generator=_Untitled)
        except (NameError, TypeError, PydanticUserError) as error:
            raise UsageError(
                f"The parameters of {method.__qualname__} cannot be offered to a model: "
                f"{str(error).partition('. ')[0]}. Name each one, and type it with JSON's types, "
                "or with enums or Pydantic models that are defined at the top of a module."
            ) from None
        del self.parameters["title"]

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the method. Raises InvalidArguments, in words for the Agent."""
        try:
            checked = self._model.model_validate(arguments)
        except ValidationError as error:
            raise InvalidArguments(f"Invalid arguments. {mistakes(error)}") from None
        return dict(zip(self._names, vars(checked).values(), strict=True))

    def _fields(
        self, method: Callable[..., Any], described: Mapping[str, str]
    ) -> Iterator[tuple[Any, Any]]:
        hints = typing.get_type_hints(method, include_extras=True)
        for name, parameter in inspect.signature(method).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and self._skip_variadic:
                continue
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be passed by name")
            self._names.append(name)
            hint, default = hints.get(name, Any), parameter.default
            if isinstance(default, FieldInfo):
                hint, default = typing.Annotated[hint, default], parameter.empty
            options: dict[str, Any] = {"alias": name}
            if name in described:
                options["description"] = described[name]
            if default is not parameter.empty:
                options["default"] = default
            yield hint, Field(**options)


def mistakes(error: ValidationError) -> str:
    said = ((".".join(map(str, each["loc"])), each["msg"].rstrip(".")) for each in error.errors())
    return " ".join(f"{place}: {what}." if place else f"{what}." for place, what in said)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and what a Google or Sphinx section says of each parameter."""
    entries = _SPHINX_ENTRY.findall(text)
    if section := _GOOGLE_SECTION.search(text):
        entries += _GOOGLE_ENTRY.findall(textwrap.dedent(section[1]))
    description = _SPHINX_ENTRY.sub("", _GOOGLE_SECTION.sub("", text)).strip()
    return description, {name: " ".join(words.split()) for name, words in entries}
