"""Which model to call, where, and within what limits."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from plurai_observability.util.errors import UsageError

if TYPE_CHECKING:
    from plurai_observability.settings.settings import ModelSettings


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
    """Starts the variables that set this, as `JUDGE` does. None if it was given as arguments."""

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0].lower()

    @property
    def name(self) -> str:
        return self.model.partition("/")[2]

    def setting(self, name: str) -> str:
        """The variable or argument that sets the field `name`, for use in messages."""
        return f"{self.prefix}__{name.upper()}" if self.prefix else f"{name}="


def endpoint_of(group: "ModelSettings") -> Endpoint:
    """Raises `UsageError` when no model is set."""
    if group.model is None:
        raise UsageError(
            f"{group.variable('model')} is not set. Set it in the environment or in .env, "
            "as provider/model, such as openai/gpt-4o-mini."
        )
    ours = [source.variable.partition("__") for source in group.sources().values()]
    prefixes = {prefix for prefix, separator, _ in ours if separator}
    return Endpoint(
        model=group.model,
        base_url=group.base_url,
        api_key=group.api_key.get_secret_value() if group.api_key else None,
        timeout=group.timeout,
        concurrency=group.concurrency,
        price=group.price,
        prefix=prefixes.pop() if len(prefixes) == 1 else group.prefix,
    )
