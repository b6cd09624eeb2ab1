"""Apps, their hidden State, and the actions that a Python App declares."""

import json
import re
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar, get_args, overload

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_serializer

from plurai_observability.environments.callables import (
    marked_methods,
    named_after_class,
    on_apps_loop,
)
from plurai_observability.environments.checking import require_flag, require_positive, wrong
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import escape_surrogates, to_jsonable
from plurai_observability.util.signatures import Signature, mistakes

DEFAULT_TIMEOUT_SECONDS = 30.0
_MARK = "__plural_action__"
_LIFECYCLE = ("reset", "terminated")
_LAZY = (Iterator, KeysView, ValuesView, ItemsView)
_SHOWING = "plural_showing"
_ANY: TypeAdapter[Any] = TypeAdapter(Any)
# Pydantic raises a ValueError for an assignment to a misspelt or a frozen field.
_NO_FIELD = re.compile(r'".+" object has no field ".+"')
_BAD_ASSIGNMENTS = ("no_such_attribute", "frozen_instance", "frozen_field")


class State(BaseModel):
    """What an App knows and the Agent does not. Each trial gets its own."""

    model_config = ConfigDict(arbitrary_types_allowed=True)


class Observation(BaseModel):
    """A value whose `render` decides the exact text that the Agent is shown."""

    def render(self) -> str:
        return _as_json(self)

    @model_serializer(mode="wrap")
    def _serialize(self, fields: Any, info: Any) -> Any:
        """Within another value too, the Agent gets none of the fields that `render` leaves out."""
        shown = info.context.get(_SHOWING, self) if isinstance(info.context, dict) else self
        plain = shown is self or type(self).render is Observation.render
        return fields(self) if plain else render(self)


@dataclass(kw_only=True)
class Action:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""
    read_only: bool
    timeout_seconds: float
    run: Callable[[dict[str, Any]], Any]
    """Raises ValueError with feedback for the Agent. Anything else means a broken App."""


StateT = TypeVar("StateT", bound=BaseModel)
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class App(Generic[StateT]):
    """Subclass `App[YourState]`, and mark the Agent's moves with `@action`."""

    name: str = named_after_class("_")
    """By default the class's name in snake case."""
    live: bool = False
    """True for an App in front of a real system, which all trials share."""
    state: StateT
    _state_type: ClassVar[type[BaseModel]] = State

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, BaseModel):
                    cls._state_type = argument
                elif isinstance(argument, type) and base.__origin__ is App:
                    raise wrong(f"The State of {cls.__name__}", argument, "Subclass State.")

    def reset(self, initial_state: dict[str, Any]) -> Any:
        """Starts an episode. What it returns is the Agent's first observation.

        `self.state` has already been built from the fields of `initial_state` that it has.
        """
        self._build_state(initial_state)
        return None

    def terminated(self) -> bool:
        """Asked after `reset` and after each step. True ends the episode."""
        return False

    def _build_state(self, initial_state: Mapping[str, Any]) -> None:
        fields = self._state_type.model_fields
        known = {name: value for name, value in initial_state.items() if name in fields}
        state: Any = self._state_type.model_validate(known, by_name=True)
        self.state = state

    def _open(self) -> list[Action]:
        """The actions. An App that has a server connects to it here."""
        return [_method_action(self, name, **mark) for name, mark in marked_methods(self, _MARK)]

    def _close(self) -> None:
        """Undoes `_open`."""

    def _secrets(self) -> list[str]:
        """The credentials that it was given."""
        return []

    def _files(self) -> list[str]:
        """The paths of the files that define its actions, other than Python's."""
        return []


@overload
def action(method: MethodT, /) -> MethodT: ...
@overload
def action(
    *, read_only: bool = False, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> Callable[[MethodT], MethodT]: ...
def action(
    method: Any = None,
    /,
    *,
    read_only: bool = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Any:
    """Offers a method to the Agent, described by its docstring and its typed parameters.

    Raise ValueError to give the Agent feedback. Any other exception marks the App as broken.
    """
    require_flag("read_only", read_only)
    require_positive("timeout_seconds", timeout_seconds)
    if method is None:
        return partial(action, read_only=read_only, timeout_seconds=timeout_seconds)
    function = getattr(method, "__func__", method)
    if not callable(function):
        raise wrong("The argument of @action", method, "Pass its options by name.")
    if function.__name__ in _LIFECYCLE:
        raise UsageError(f"{function.__name__} cannot be an action. Remove its @action.")
    setattr(function, _MARK, {"read_only": read_only, "timeout_seconds": timeout_seconds})
    return method


def render(value: object) -> str:
    """The text that the Agent is shown for what an action or `reset` returned."""
    if isinstance(value, Observation):
        value = value.render()
        if not isinstance(value, str):
            raise TypeError(f"render() returned {type(value).__name__}. Return a string.")
    if value is None:
        return ""
    return escape_surrogates("".join(value)) if isinstance(value, str) else _as_json(value)


def feedback(error: ValueError) -> str:
    """What the Agent is shown for an action's ValueError. One that is a bug is raised again."""
    if isinstance(error, ValidationError):
        if any(each["type"] in _BAD_ASSIGNMENTS for each in error.errors()):
            raise error
        # Its own text quotes the input, which may be the State.
        return f"Error: {escape_surrogates(mistakes(error))}"
    if _NO_FIELD.fullmatch(str(error)):
        raise error
    return f"Error: {escape_surrogates(str(error))}"


def _as_json(value: object) -> str:
    whole = list(value) if isinstance(value, _LAZY) else value
    dumped = _ANY.dump_python(whole, context={_SHOWING: value}, warnings=False)
    return json.dumps(to_jsonable(dumped), ensure_ascii=False)


def _method_action(app: App[Any], name: str, read_only: bool, timeout_seconds: float) -> Action:
    method = getattr(app, name)
    signature = Signature(method)
    return Action(
        name=name,
        description=signature.description,
        parameters=signature.parameters,
        read_only=read_only,
        timeout_seconds=timeout_seconds,
        run=lambda arguments: on_apps_loop(method(**signature.check(arguments))),
    )
