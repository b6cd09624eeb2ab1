"""Groups of settings that share a prefix, such as a sink's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from plurai_observability.settings.variables import ENV_FILE, EnvFiles, Variables
from plurai_observability.util.errors import UsageError


class Source(NamedTuple):
    """Where a setting's value came from."""

    variable: str
    origin: str
    """`the environment`, `an argument`, or the name of an env file."""


class _VariableSource(EnvSettingsSource):
    """Finds each field's own variable, or else a vendor's, and notes which one it took."""

    def __init__(
        self, group: "type[SettingsGroup]", variables: Variables, given: Mapping[str, Any]
    ) -> None:
        super().__init__(group)
        self._group = group
        self._variables = variables
        arguments = {group.variable(name): str(value) for name, value in given.items()}
        self.fallbacks = group.vendor_variables(variables.values | arguments)
        self.sources = {name: Source(group.variable(name), "an argument") for name in given}

    def __call__(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        values = self._variables.values
        for name, field in self._group.model_fields.items():
            candidates = (self._group.variable(name), *self.fallbacks.get(name, ()))
            variable = next((each for each in candidates if each in values), None)
            if variable is None or name in self.sources:
                continue
            self.sources[name] = Source(variable, self._variables.origin(variable))
            found[name] = values[variable]
            # A list or a map is JSON. Other text is left for the field's validator to judge.
            if found[name].startswith(("[", "{")):
                with suppress(ValueError, RecursionError):
                    found[name] = self.prepare_field_value(name, field, found[name], False)
        return found


class VariableSettings(BaseSettings):
    """Settings whose `__init__` reads `Variables`, and passes on what it finds as arguments.

    The library's own readers of the environment and `.env` are left out, because they cannot say
    where a value came from, warn about a line, or fall back to a vendor's variable.
    """

    model_config = SettingsConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, file_secret_settings


class SettingsGroup(VariableSettings):
    """A field is its argument, else `<PREFIX>__<FIELD>`, else one of its vendor variables.

    A field named `endpoint` or `…url` must be an HTTP URL, and loses its trailing slashes.
    A `SecretStr` field is a credential. A list or a map is written as JSON.
    """

    model_config = SettingsConfigDict(frozen=True, validate_default=False)
    prefix: ClassVar[str]

    _sources: dict[str, Source] = PrivateAttr(default_factory=dict)
    _variables: Variables = PrivateAttr()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(prefix := getattr(cls, "prefix", None), str):
            cls.model_config["env_prefix"] = f"{prefix}__"

    def __init__(
        self,
        variables: Variables | None = None,
        /,
        *,
        _env_file: EnvFiles = ENV_FILE,
        **given: Any,
    ) -> None:
        variables = variables or Variables(_env_file)
        given = {name: value for name, value in given.items() if value is not None}
        source = _VariableSource(type(self), variables, given)
        try:
            super().__init__(**source() | given)
        except ValidationError as error:
            problems = (self._problem(each, source) for each in error.errors())
            raise UsageError("\n".join(problems)) from None
        self._sources = source.sources
        self._variables = variables

    def __eq__(self, other: object) -> bool:
        """Equal settings are equal, wherever each value came from."""
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    @classmethod
    def read(cls, variables: Variables) -> Self:
        return cls(variables)

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        """For each field, the variables to try when its own is unset. `variables` are those set."""
        return {}

    @classmethod
    def secrets_within(cls, field: str, value: str) -> set[str]:
        """What to redact, given the value of a `SecretStr` field."""
        return {value}

    @classmethod
    def variable(cls, field: str) -> str:
        return f"{cls.prefix}__{field.upper()}"

    @classmethod
    def no_such_field(cls, name: str) -> str:
        return f"{cls.__name__} has no field {name!r}. It has: {', '.join(cls.model_fields)}."

    @classmethod
    def secret_fields(cls) -> list[str]:
        return [
            name
            for name, field in cls.model_fields.items()
            if SecretStr in (field.annotation, *get_args(field.annotation))
        ]

    @property
    def variables(self) -> Variables:
        """What this group was read from, for reading another group in the same way."""
        return self._variables

    def sources(self) -> dict[str, Source]:
        """Where each field's value came from. A field that has its default is left out."""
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
        found = self._variables.secrets()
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
    def _problem(cls, error: Mapping[str, Any], source: _VariableSource) -> str:
        """Words a validation error. It never quotes the value, which may be a misplaced key."""
        message = str(error["msg"]).removeprefix("Value error, ").rstrip(".")
        if not error["loc"]:
            return f"{message}."
        name = str(error["loc"][0])
        if error["type"] == "missing":
            others = "".join(f" or {other}" for other in source.fallbacks.get(name, ())[:1])
            return f"{cls.variable(name)} is not set. Set it{others} in the environment or in .env."
        if error["type"] == "extra_forbidden":
            return cls.no_such_field(name)
        if error["type"].startswith("bool"):
            message = "must be true or false"
        elif error["type"] in ("list_type", "set_type", "tuple_type") and len(error["loc"]) == 1:
            message = 'must be a list in JSON, such as ["a", "b"]'
        elif error["type"] == "dict_type" and len(error["loc"]) == 1:
            message = 'must be a map in JSON, such as {"name": "value"}'
        elif error["type"] != "value_error":
            message = f"is not valid: {message}"
        variable, origin = source.sources.get(name, Source(cls.variable(name), "its default"))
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
