"""The Harnesses that an Agent can name."""

import pkgutil
from typing import TYPE_CHECKING

from plurai_observability.environments.agent.harnesses import Harness
from plurai_observability.environments.checking import choices, wrong

if TYPE_CHECKING:
    from plurai_observability.environments.agent.coding.base import VendorHarness

_VENDOR_HARNESSES = {
    "claude-code": "claude_code:ClaudeCode",
    "codex": "codex:Codex",
    "hermes": "hermes:Hermes",
}
NAMES = ("native", *_VENDOR_HARNESSES)


class Native(Harness):
    name = "native"


def built_in_harness(name: str) -> Harness:
    if name not in NAMES:
        raise wrong("harness", name, f"{choices(name, NAMES)} Or pass a Harness instance.")
    return vendor_harness(name) or Native()


def vendor_harness(name: str) -> "VendorHarness | None":
    """The vendor's Harness with this name, if any. A user's Harness cannot have such a name."""
    if name not in _VENDOR_HARNESSES:
        return None
    harness: VendorHarness = pkgutil.resolve_name(
        f"{__package__}.coding.{_VENDOR_HARNESSES[name]}"
    )()
    return harness


def is_built_in(harness: Harness) -> bool:
    return type(harness).__module__.startswith(f"{__package__}.")
