"""The Harnesses that an Agent can name."""

import pkgutil
from typing import TYPE_CHECKING

from plurai_observability.environments.agent.harnesses import Harness
from plurai_observability.environments.checking import choices, wrong

if TYPE_CHECKING:
    from plurai_observability.environments.agent.coding.base import VendorHarness


class Native(Harness):
    name = "native"


_VENDORS = {
    "claude-code": "claude_code:ClaudeCode",
    "codex": "codex:Codex",
    "hermes": "hermes:Hermes",
}
NAMES = ("native", *_VENDORS)


def built_in_harness(name: str) -> Harness:
    if name not in NAMES:
        raise wrong("harness", name, f"{choices(name, NAMES)} Or pass a Harness instance.")
    return vendor_harness(name) or Native()


def vendor_harness(name: str) -> "VendorHarness | None":
    """No other Harness may take one of these names."""
    if name not in _VENDORS:
        return None
    harness: VendorHarness = pkgutil.resolve_name(f"{__package__}.coding.{_VENDORS[name]}")()
    return harness


def is_built_in(harness: Harness) -> bool:
    return type(harness).__module__.startswith(f"{__package__}.")
