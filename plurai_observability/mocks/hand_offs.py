"""Tells a hand-off from a tool where no framework says which it is.

The name alone cannot: `transfer_to_billing` passes a conversation on, and `transfer_to_savings`
moves money. Where nothing else speaks for a hand-off, it is taken for a tool.
"""

import dis
import inspect
import re
from collections.abc import Iterator, Sequence
from types import FunctionType

from plurai_observability.mocks.real_bodies import real_body

_CLEAR_NAME = re.compile(r"hand_?off_.*|.*_(agent|assistant|supervisor)")
_CLEAR_WORDS = re.compile(
    r"\bhand(s|ing)?[ -]?off\b|\b(to|ask) (the |an? )?([\w-]+ ){0,2}(agent|assistant|specialist)\b"
    r"|\b(transfer|hand|pass|route)\w* (over )?(the |this )?"
    r"(conversation|chat|control|(user|customer|caller) (over )?to)\b",
    re.IGNORECASE,
)
_TO_A_PERSON = re.compile(r"\b(human|live agent|operator|staff)\b", re.IGNORECASE)
_EFFECTS = ("CALL", "IMPORT_NAME")
_STEERING_CLASSES = ("Agent", "Command")


def is_confirmed(tool: str, functions: Sequence[FunctionType], description: str | None) -> bool:
    """The user's own code is the better evidence. `description` is None where it was not seen."""
    if functions:
        return all(map(_only_steers, functions))
    if description is None:
        return True
    is_clear = _CLEAR_NAME.fullmatch(tool) or _CLEAR_WORDS.search(description)
    return bool(is_clear) and not _TO_A_PERSON.search(description)


def _only_steers(function: FunctionType) -> bool:
    """Whether it calls nothing, and so can only choose an agent, or else works with one."""
    real = inspect.unwrap(real_body(function))
    if not isinstance(real, FunctionType):
        return False
    if not any(each.opname.startswith(_EFFECTS) for each in dis.get_instructions(real)):
        return True
    kinds = (value if isinstance(value, type) else type(value) for value in _values_used(real))
    return any(base.__name__.endswith(_STEERING_CLASSES) for k in kinds for base in k.__mro__)


def _values_used(function: FunctionType) -> Iterator[object]:
    yield from map(function.__globals__.get, function.__code__.co_names)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue
