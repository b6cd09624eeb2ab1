"""What an Environment asks of the place where a Harness runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from plurai_observability.environments.checking import (
    list_of,
    require_flag,
    require_one_of,
    require_text,
    wrong,
)
from plurai_observability.util.errors import UsageError

_HOST = re.compile(r"(?P<host>(\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?", re.A)


@dataclass(kw_only=True)
class Runtime:
    kind: Literal["local", "sandbox", "docker"] | None = None
    """None leaves the choice to `settled`."""
    network: Literal["open", "allowlist", "no-network"] = "open"
    allowed_hosts: Sequence[str] = ()
    read_only_root: bool = False
    image: str | None = None

    def __post_init__(self) -> None:
        if self.kind is not None:
            require_one_of("The Runtime's kind", self.kind, ("local", "sandbox", "docker"))
        if str(self.network) == "none":
            self.network = "no-network"
        require_one_of("The Runtime's network", self.network, ("open", "allowlist", "no-network"))
        require_flag("read_only_root", self.read_only_root)
        hosts = list_of("allowed_hosts", self.allowed_hosts, str)
        self.allowed_hosts = [host.strip().lower() for host in hosts]
        for host in self.allowed_hosts:
            if not _HOST.fullmatch(host):
                remedy = "Write it as example.com, *.example.com or example.com:8443."
                raise wrong("An allowed host", host, remedy)
        if hosts and self.network != "allowlist":
            raise UsageError('allowed_hosts has no effect without "network": "allowlist". Add it.')
        if self.image is not None:
            require_text("The Runtime's image", self.image)
            if self.kind != "docker":
                raise UsageError('An image has no effect without "kind": "docker". Add it.')

    @property
    def isolated(self) -> bool:
        return self.kind in ("sandbox", "docker")

    def settled(self, *, own_code: bool, vendors: bool) -> "Runtime":
        """This Runtime with a `kind`. Where the user chose none, it is one that keeps the limits.

        A Harness with no `own_code` never reaches the network or writes, so it needs no sandbox.
        One that is a vendor's always does, since its tools could read the answers.
        """
        limited = self.network != "open" or self.read_only_root or vendors
        return replace(self, kind=self.kind or ("sandbox" if limited and own_code else "local"))

    def allows(self, host: str, port: int) -> bool:
        host = f"[{host}]" if ":" in host else host.lower().removesuffix(".")
        for entry in filter(None, map(_HOST.fullmatch, self.allowed_hosts)):
            name = entry["host"]
            matches = host.endswith(name[1:]) if name.startswith("*") else host == name
            if matches and _HOST.fullmatch(host) and int(entry["port"] or port) == port:
                return True
        return False
