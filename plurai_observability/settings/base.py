"""Groups of settings that share a prefix, such as a sink's."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from plurai_observability.settings.variables import Variables
from plurai_observability.util.errors import UsageError


class Source(NamedTuple):
    """Where a setting's value came from."""

    variable: str
    origin: str
    """`the environment`, `.env` or `an argument`."""


class SettingsGroup(BaseModel):
    """A field is its argument, else `<PREFIX>__<FIELD>`, else one of its vendor variables.

    A field named `endpoint` or `…url` must be an HTTP URL, and loses its trailing slashes.
    A `SecretStr` field is a credential.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True
    )
    prefix: ClassVar[str]

    _sources: dict[str, Source] = PrivateAttr(default_factory=dict)
    _ambient_secrets: set[str] = PrivateAttr(default_factory=set)

    def __init__(self, variables: Variables | None = None, /, **given: Any) -> None:
        variables = variables or Variables()
        given = {name: value for name, value in given.items() if value is not None}
        known = variables.values | {self.variable(name): str(v) for name, v in given.items()}
        fallbacks = self.vendor_variables(known)
        sources = {name: Source(self.variable(name), "an argument") for name in given}
        for name in type(self).model_fields.keys() - given.keys():
            candidates = (self.variable(name), *fallbacks.get(name, ()))
            if found := next((each for each in candidates if each in variables.values), None):
                given[name] = variables.values[found]
                sources[name] = Source(found, variables.origin(found))
        try:
            super().__init__(**given)
        except ValidationError as error:
            problems = (self._problem(each, sources, fallbacks) for each in error.errors())
            raise UsageError("\n".join(problems)) from None
        self._sources = sources
        self._ambient_secrets = variables.secrets()

    @classmethod
    def read(cls, variables: Variables) -> Self:
        return cls(variables)

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        """For each field, the variables that stand in when it is unset, given all that are set."""
        return {}

    @classmethod
    def secrets_within(cls, field: str, value: str) -> set[str]:
        """What to redact, given the value of a `SecretStr` field."""
        return {value}

    @classmethod
    def variable(cls, field: str) -> str:
        return f"{cls.prefix}__{field.upper()}"

    @classmethod
    def secret_fields(cls) -> list[str]:
        return [
            name
            for name, field in cls.model_fields.items()
            if SecretStr in (field.annotation, *get_args(field.annotation))
        ]

    def sources(self) -> dict[str, Source]:
        """By field. One that has its default is left out."""
        return dict(self._sources)

    def variable_of(self, field: str) -> str:
        """The variable that set a field, or else the one that would."""
        source = self._sources.get(field)
        if source is None or source.variable == self.variable(field):
            return self.variable(field)
        return f"{source.variable} (used because {self.variable(field)} is unset)"

    def credential_variables(self) -> str:
        return " and ".join(map(self.variable_of, self.secret_fields() or ["endpoint"]))

    def secrets(self) -> set[str]:
        """This group's credentials, and those that the environment held when it was read."""
        found = set(self._ambient_secrets)
        for name in self.secret_fields():
            if value := getattr(self, name):
                found |= self.secrets_within(name, value.get_secret_value())
        return found

    @field_validator("*")
    @classmethod
    def _check_urls_and_credentials(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, SecretStr):
            text = value.get_secret_value().strip()
            if not (text.isascii() and text.isprintable()):
                raise ValueError("holds a line break or a character outside ASCII. Copy it again")
            return SecretStr(text)
        if isinstance(value, str) and (info.field_name or "").endswith(("endpoint", "url")):
            return _base_url(value)
        return value

    @classmethod
    def _problem(
        cls,
        error: Mapping[str, Any],
        sources: Mapping[str, Source],
        fallbacks: Mapping[str, Sequence[str]],
    ) -> str:
        """Never quotes the value, which may be a key in the wrong place."""
        message = str(error["msg"]).removeprefix("Value error, ").rstrip(".")
        if not error["loc"]:
            return f"{message}."
        name = str(error["loc"][0])
        if error["type"] == "missing":
            others = "".join(f" or {other}" for other in fallbacks.get(name, ())[:1])
            return f"{cls.variable(name)} is not set. Set it{others} in the environment or in .env."
        if error["type"] == "extra_forbidden":
            return f"{cls.__name__} has no field {name!r}. It has: {', '.join(cls.model_fields)}."
        if error["type"].startswith("bool"):
            message = "must be true or false"
        elif error["type"] != "value_error":
            message = f"is not valid: {message}"
        variable, origin = sources.get(name, Source(cls.variable(name), "its default"))
        return f"{variable} (from {origin}) {message}."


class SinkConfig(SettingsGroup):
    """The settings that every sink has. Subclass it, and set `prefix` to the sink's name."""

    enabled: bool = False
    endpoint: str | None = None
    project: str = "plurai"
    dataset: str | None = None
    """By default, each scenario set's id."""
    record_content: bool = True

    def identity(self) -> dict[str, Any]:
        """The settings that say where data goes. A new key for the same place changes none."""
        return self.model_dump(
            mode="json", exclude={"enabled", "record_content", *self.secret_fields()}
        )


def _base_url(text: str) -> str:
    text = text.strip()
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or " " in text or not text.isprintable():
        raise ValueError("must be a URL such as https://host or http://localhost:8080")
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("must be a base URL, with no password, '?' or '#' in it")
    return text.rstrip("/")
