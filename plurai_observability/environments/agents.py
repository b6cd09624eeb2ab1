"""An Agent: a model, and the Harness that it plays with."""

import math

from plurai_observability.environments import built_in
from plurai_observability.environments.checking import require_positive, require_text, wrong
from plurai_observability.environments.harnesses import Harness
from plurai_observability.records.errors import UsageError


class Agent:
    """`model` is `provider/model`. Only a Harness that calls none can do without it.

    `name` tells apart the Agents of one file. By default it is made of the model and the Harness.
    `timeout` is in seconds for one request, `concurrency` bounds the requests at once, and `price`
    is in US dollars for a million input and output tokens.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        harness: Harness | str | None = None,
        name: str | None = None,
        instructions: str = "",
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 120.0,
        concurrency: int = 8,
        price: tuple[float, float] | None = None,
    ) -> None:
        self.harness = _as_harness(harness)
        if model is None and type(self.harness).run is Harness.run:
            raise UsageError('The native loop needs a model, such as "openai/gpt-4o-mini".')
        if model is None and built_in.is_built_in(self.harness):
            raise UsageError(f"The Harness {self.harness.name!r} needs a model, as provider/model.")
        if model is not None and not (isinstance(model, str) and all(model.partition("/"))):
            raise wrong("model", model, 'Write it as provider/model, such as "openai/gpt-4o-mini".')
        for label, text in {"instructions": instructions, "base_url": base_url}.items():
            if not isinstance(text, str | None):
                raise wrong(label, text, "Give some text.")
        if not isinstance(api_key, str | None):
            raise UsageError(f"api_key is a {type(api_key).__name__}. Give the key as text.")
        require_positive("timeout", timeout)
        require_positive("concurrency", concurrency, whole=True)
        if price is not None and not _is_price(price):
            raise wrong("price", price, "Give dollars per million input and output tokens: (1, 4).")
        self.model = model
        self.name = name or self._default_name()
        require_text("An Agent's name", self.name)
        self.instructions = instructions or ""
        self.base_url = base_url
        self.api_key = api_key
        self.timeout = timeout
        self.concurrency = concurrency
        self.price = price

    def _default_name(self) -> str:
        harness = None if self.harness.name == "native" else self.harness.name
        return "-".join(filter(None, [self.model and self.model.partition("/")[2], harness]))


def _is_price(price: object) -> bool:
    amounts = price if isinstance(price, list | tuple) and len(price) == 2 else [None]
    return all(isinstance(each, int | float) and 0 <= each < math.inf for each in amounts)


def _as_harness(given: object) -> Harness:
    if given is None or isinstance(given, str):
        return built_in.built_in_harness("native" if given is None else given)
    if isinstance(given, type) and issubclass(given, Harness):
        raise UsageError(f"{given.__name__} is a class. Pass an instance: {given.__name__}().")
    if not isinstance(given, Harness):
        raise wrong("harness", given, "Give an instance of a Harness subclass.")
    require_text("A Harness's name", given.name)
    if given.name in built_in.NAMES and not built_in.is_built_in(given):
        raise UsageError(
            f"A built-in Harness is called {given.name!r}. Rename {type(given).__name__}."
        )
    return given
