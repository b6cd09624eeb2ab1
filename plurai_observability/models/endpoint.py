"""Which model to call, where, and within what limits."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    model: str
    """`provider/model`."""
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120.0
    """Seconds for one request."""
    concurrency: int = 8
    price: tuple[float, float] | None = None
    """US dollars per million input and output tokens, in place of the published price."""
    prefix: str | None = field(default=None, compare=False)
    """Of the variables that set it. None when it was given as arguments."""

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0].lower()

    @property
    def name(self) -> str:
        return self.model.partition("/")[2]

    def setting(self, name: str) -> str:
        """What the user changes to change this field."""
        return f"{self.prefix}__{name.upper()}" if self.prefix else f"{name}="
