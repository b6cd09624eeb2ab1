"""Builds, copies and compares the State of an Environment's Apps."""

import copy
import difflib
import dis
import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from plurai_observability.environments.apps.python import App
from plurai_observability.environments.checking import choices
from plurai_observability.environments.definitions import Task
from plurai_observability.records.trials import stable_id
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.signatures import mistakes

T = TypeVar("T")


def start_state(task: Task, app: App[Any]) -> dict[str, Any]:
    """Gives `app` a new State, and returns its share of the Task's `initial_state`."""
    shared, addressed = _split(task)
    initial = {name: copied(v) for name, v in (shared | addressed.get(app.name, {})).items()}
    try:
        app._build_state(initial)
    except ValidationError as error:
        # An App's own `reset` may be what builds the State.
        if not _has_own_reset(app) or any(each["type"] != "missing" for each in error.errors()):
            raise UsageError(
                f"The initial_state of the Task {task.id!r} does not fit the State of the App "
                f"{app.name!r}. {mistakes(error)}"
            ) from None
    return initial


def check_initial_state(task: Task) -> None:
    """Refuses a value of the wrong type, and a key that nothing would read."""
    apps = task.environment.apps
    shared, addressed = _split(task)
    audiences = [(shared, apps), *((addressed.get(app.name, {}), [app]) for app in apps)]
    for given, readers in audiences:
        known = [name for app in readers for name in app._state_type.model_fields]
        for key in given:
            if key not in known and not _may_be_read(key, readers, set(known) - set(given)):
                raise UsageError(
                    f"The initial_state of the Task {task.id!r} has {key!r}, which is no field of "
                    f"a State. {choices(key, known)}"
                )
    for app in apps:
        start_state(task, app)


def copied(value: T) -> T:
    """A deep copy. What cannot be copied, such as a connection, is shared."""
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value


def snapshot(apps: list[App[Any]]) -> dict[str, dict[str, Any]]:
    states = {app.name: to_jsonable(getattr(app, "state", {})) for app in apps}
    return {name: s if isinstance(s, dict) else {"state": s} for name, s in states.items()}


def changes(
    before: Mapping[str, dict[str, Any]], after: Mapping[str, dict[str, Any]]
) -> dict[str, Any]:
    """For each App whose State changed, the fields that differ."""
    differing = {
        app: {field: value for field, value in after[app].items() if state.get(field) != value}
        for app, state in before.items()
    }
    return {app: fields for app, fields in differing.items() if fields}


def digest(start: Mapping[str, dict[str, Any]], *, exact: bool) -> str:
    """Names a starting State, and says whether `restore` would give back the final one."""
    return stable_id(start, exact)


def is_restorable(
    apps: list[App[Any]], start: Mapping[str, dict[str, Any]], changed: Mapping[str, Any]
) -> bool:
    """False where JSON loses something, such as a private attribute or an untyped tuple."""
    try:
        return all(_rebuilt(app, start, changed) == app.state for app in apps)
    except Exception:
        return False  # The State's own validators and comparisons may raise anything.


def restore(
    apps: list[App[Any]], start: Mapping[str, dict[str, Any]], changed: Mapping[str, Any]
) -> bool:
    """Gives each App the State that it ended with. False if its class now makes another of it."""
    try:
        for app in apps:
            app.state = _rebuilt(app, start, changed)
    except Exception:
        return False
    return changes(start, snapshot(apps)) == changed


def _rebuilt(
    app: App[Any], start: Mapping[str, dict[str, Any]], changed: Mapping[str, Any]
) -> BaseModel:
    kind: type[BaseModel] = type(app.state)
    fields = copy.deepcopy(start[app.name] | changed.get(app.name, {}))
    return kind.model_validate(fields, by_name=True)


def _split(task: Task) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Splits `initial_state` into what every App gets, and what is addressed to one App."""
    apps = task.environment.apps
    fields = {name for app in apps for name in app._state_type.model_fields}
    addressed = {
        app.name: dict(value)
        for app in apps
        if app.name not in fields
        and isinstance(value := task.initial_state.get(app.name), Mapping | app._state_type)
    }
    return {k: v for k, v in task.initial_state.items() if k not in addressed}, addressed


def _may_be_read(key: object, apps: list[App[Any]], unset_fields: set[str]) -> bool:
    """Whether a key that is no field of a State may be meant for an App's own `reset`.

    It is taken for a misspelling if it resembles a field that was left unset, and no `reset` looks
    at its argument.
    """
    resets = [app.reset for app in apps if _has_own_reset(app)]
    misspelt = difflib.get_close_matches(str(key), unset_fields, cutoff=0.8)
    return any(map(_uses_its_argument, resets)) if misspelt else bool(resets)


def _uses_its_argument(reset: Any) -> bool:
    function = inspect.unwrap(getattr(reset, "__func__", reset))
    if not inspect.isfunction(function):
        return True
    name = next(iter(inspect.signature(reset).parameters))
    # Newer versions of Python load two variables with one instruction.
    operands = (each.argval for each in dis.get_instructions(function))
    return any(name in (each if isinstance(each, tuple) else (each,)) for each in operands)


def _has_own_reset(app: App[Any]) -> bool:
    return type(app).reset is not App.reset
