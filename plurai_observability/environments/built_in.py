"""The Harnesses that an Agent can name. A vendor's tool joins by moving into `_HARNESSES`."""

from collections.abc import Callable

from plurai_observability.environments.checking import choices, wrong
from plurai_observability.environments.harnesses import Harness
from plurai_observability.records.errors import UsageError


class Native(Harness):
    name = "native"


_HARNESSES: dict[str, Callable[[], Harness]] = {"native": Native}
_UNSUPPORTED = ("claude-code", "codex", "hermes")
NAMES = (*_HARNESSES, *_UNSUPPORTED)


def built_in_harness(name: str) -> Harness:
    if name in _UNSUPPORTED:
        raise UsageError(
            f"This version cannot run the vendor Harness {name!r}. Leave out `harness` to use "
            "the native loop, or pass an instance of your own Harness subclass."
        )
    if name not in _HARNESSES:
        raise wrong("harness", name, f"{choices(name, _HARNESSES)} Or pass a Harness instance.")
    return _HARNESSES[name]()


def is_built_in(harness: Harness) -> bool:
    return type(harness).__module__.startswith(f"{__package__}.")
