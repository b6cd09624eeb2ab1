"""All settings, and the sinks that they can enable."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PrivateAttr, SecretStr, field_validator

from plurai_observability.settings.base import SettingsGroup, SinkConfig, Source, VariableSettings
from plurai_observability.settings.variables import ENV_FILE, EnvFiles, Variables
from plurai_observability.util.errors import UsageError

GROUP = "plurai_observability.sinks"


def installed_sinks() -> dict[str, EntryPoint]:
    """Each sink's entry point by its prefix, such as `LANGSMITH`. No sink is imported."""
    found = {point.name.upper().replace("-", "_"): point for point in entry_points(group=GROUP)}
    return dict(sorted(found.items()))


def load_sink_class(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        raise UsageError(
            f"The {point.name} sink ({point.value}) cannot be loaded: "
            f"{type(error).__name__}: {error}. Reinstall its package, or disable it."
        ) from error


def config_class_of(point: EntryPoint) -> type[SinkConfig] | None:
    """None if the sink has no config class, or is broken, which is reported if it is enabled."""
    try:
        found = getattr(load_sink_class(point), "config_class", None)
    except UsageError:
        return None
    usable = isinstance(found, type) and issubclass(found, SinkConfig) and hasattr(found, "prefix")
    return found if usable else None


_TRUE = ("1", "true", "t", "yes", "y", "on")
_FALSE = ("0", "false", "f", "no", "n", "off")
_CREDENTIAL_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_OTHER_WORDS_FOR_ENDPOINT = ("HOST", "URL", "BASE_URL", "API_URL", "COLLECTOR_ENDPOINT")


def _two_prices(price: object) -> object:
    if not isinstance(price, str):
        return price
    if not (found := re.fullmatch(r"\$?(\d*\.?\d+)\s*,\s*\$?(\d*\.?\d+)", price)):
        raise ValueError(
            "must be US dollars per million input and output tokens, such as 0.15,0.60"
        )
    return found.groups()


class ModelSettings(SettingsGroup):
    model: str | None = None
    """`provider/model`."""
    base_url: str | None = None
    api_key: SecretStr | None = None
    timeout: float = Field(120.0, gt=0, allow_inf_nan=False)
    concurrency: int = Field(8, gt=0)
    price: tuple[float, float] | None = None
    """US dollars per million input and output tokens."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        """A vendor's key is never sent to a server that only our own setting names."""
        provider = _provider(variables.get(cls.variable("model")))
        if not provider or cls.variable("base_url") in variables:
            return {}
        return {name: [f"{provider}_{name}".upper()] for name in ("base_url", "api_key")}

    @field_validator("model")
    @classmethod
    def _name_the_provider(cls, model: str | None) -> str | None:
        if model is not None and not all(model.partition("/")):
            raise ValueError("must be provider/model, such as openai/gpt-4o-mini")
        return model

    @field_validator("price", mode="before")
    @classmethod
    def _read_price(cls, price: object) -> object:
        return _two_prices(price)


class SimulatorSettings(ModelSettings):
    prefix: ClassVar[str] = "SIMULATOR"
    audit: bool = False
    """Have the judge's model check the simulated user's part in each failed trial."""


class JudgeSettings(ModelSettings):
    prefix: ClassVar[str] = "JUDGE"

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        """The simulator's settings, unless that would hand its key to another provider or host."""
        model, base_url = (variables.get(cls.variable(name)) for name in ("model", "base_url"))
        its_model, its_url = (
            variables.get(SimulatorSettings.variable(name)) for name in ("model", "base_url")
        )
        if model and _provider(model) != _provider(its_model):
            return super().vendor_variables(variables)
        shared = set(cls.model_fields)
        if base_url and base_url.rstrip("/") != (its_url or "").rstrip("/"):
            shared = {"model"}
        if model and model != its_model:
            shared.discard("price")
        vendors = SimulatorSettings.vendor_variables(variables)
        return {name: [SimulatorSettings.variable(name), *vendors.get(name, ())] for name in shared}


def _provider(model: str | None) -> str:
    return (model or "").partition("/")[0].lower()


class BackendSettings(SettingsGroup):
    prefix: ClassVar[str] = "BACKEND"
    url: str | None = None
    """Unset, the backend is embedded."""
    api_key: SecretStr | None = None


class SpoolSettings(SettingsGroup):
    """Where a program with no run folder keeps traces until the platform has them."""

    prefix: ClassVar[str] = "PLURAI"
    spool: Path = Field(default=Path("runs/spool"), validate_default=True)
    spool_limit_mb: float = Field(default=1000.0, gt=0, allow_inf_nan=False)

    @field_validator("spool")
    @classmethod
    def _make_absolute(cls, spool: Path) -> Path:
        """A program may change its working directory after it has read its settings."""
        return spool.expanduser().absolute()


class PluraiSettings(SpoolSettings):
    agent_price: tuple[float, float] | None = None
    """For the agent's models that have no known price. US dollars per million tokens in and out."""

    @field_validator("agent_price", mode="before")
    @classmethod
    def _read_price(cls, price: object) -> object:
        return _two_prices(price)


_OWN_GROUPS = (SimulatorSettings, JudgeSettings, BackendSettings, PluraiSettings)


class Settings(VariableSettings):
    """Every setting, read once from the arguments, the environment and `.env`, in that order.

    An argument is named after a prefix, and holds that group's fields, as in
    `Settings(otlp={"enabled": True})`. A mistake raises `ValueError` naming the variable. A sink's
    values are checked when that sink is built.
    """

    simulator: SimulatorSettings
    judge: JudgeSettings
    backend: BackendSettings
    plurai: PluraiSettings

    _variables: Variables = PrivateAttr()
    _installed_sinks: dict[str, EntryPoint] = PrivateAttr()
    _enabled_sinks: dict[str, Source] = PrivateAttr()
    _built: dict[str, SettingsGroup] = PrivateAttr()
    _warnings_read: bool = PrivateAttr(False)

    def __init__(
        self, *, _env_file: EnvFiles = ENV_FILE, **groups: Mapping[str, Any] | SettingsGroup | None
    ) -> None:
        sinks = installed_sinks()
        arguments: dict[str, str] = {}
        for name, given in groups.items():
            arguments |= _as_variables(name, given, sinks)
        variables = Variables(_env_file, arguments)
        built = {name.upper(): g for name, g in groups.items() if isinstance(g, SettingsGroup)}
        own: dict[str, Any] = {
            group.prefix.lower(): built.get(group.prefix) or group.read(variables)
            for group in _OWN_GROUPS
        }
        super().__init__(**own)
        self._variables, self._installed_sinks, self._built = variables, sinks, built
        self._enabled_sinks = {
            prefix: Source(switch, variables.origin(switch))
            for prefix in sinks
            if self._is_on(switch := f"{prefix}__ENABLED")
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """An installed sink's config, such as `settings.otlp`."""
            if not name.startswith("_") and (point := self._installed_sinks.get(name.upper())):
                config_class = config_class_of(point)
                return config_class and self.sink_config(config_class)
            return super().__getattr__(name)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        yield "enabled_sinks", list(self.enabled_sinks)
        yield from super().__repr_args__()

    @property
    def variables(self) -> Variables:
        return self._variables

    @property
    def installed_sinks(self) -> dict[str, EntryPoint]:
        return self._installed_sinks

    @property
    def enabled_sinks(self) -> dict[str, Source]:
        """The variable that switched each sink on, by the sink's prefix."""
        return self._enabled_sinks

    @property
    def warnings_read(self) -> bool:
        return self._warnings_read

    def sink_config(self, config_class: type[SinkConfig]) -> SinkConfig:
        built = self._built.get(config_class.prefix)
        return built if isinstance(built, config_class) else config_class.read(self.variables)

    def private_prefixes(self) -> tuple[str, ...]:
        """The prefixes of the variables that child processes do not inherit."""
        prefixes = (*self.installed_sinks, *(group.prefix for group in _OWN_GROUPS))
        return tuple(f"{prefix}__" for prefix in prefixes)

    def secrets(self) -> set[str]:
        """The values to redact from all that is stored or sent."""
        found, prefixes = self.variables.secrets(), self.private_prefixes()
        groups = self._groups_in_use()
        for layer in (*self.variables.layers, self.variables.arguments):
            found |= {
                value
                for name, value in layer.items()
                if name.startswith(prefixes) and name.endswith(_CREDENTIAL_ENDINGS)
            }
            for group in groups:
                for field in group.secret_fields():
                    found |= group.secrets_within(field, layer.get(group.variable(field), ""))
        for group in groups:
            if group.prefix in self.enabled_sinks:
                # It may have taken a credential from the vendor's variable.
                with suppress(UsageError):
                    found |= group.read(self.variables).secrets()
        return found - {""}

    def warnings(self) -> list[str]:
        """Variables that look meant for us and have no effect, each with the right name."""
        self._warnings_read = True
        return [*self.variables.doubts, *self._unknown_fields(), *self._misspelt_switches()]

    def _is_on(self, name: str) -> bool:
        word = self.variables.values.get(name, "false").lower()
        if word not in _TRUE + _FALSE:
            raise UsageError(f"{name} (from {self.variables.origin(name)}) must be true or false.")
        return word in _TRUE

    def _groups_in_use(self) -> list[type[SettingsGroup]]:
        """Our own groups, and the config of each sink that some variable names."""
        prefixes = {name.partition("__")[0] for name in self.variables.values if "__" in name}
        points = [point for prefix, point in self.installed_sinks.items() if prefix in prefixes]
        return [*_OWN_GROUPS, *filter(None, map(config_class_of, points))]

    def _unknown_fields(self) -> Iterator[str]:
        for group in self._groups_in_use():
            fields = [field.upper() for field in group.model_fields]
            for name in self.variables.values:
                prefix, _, field = name.partition("__")
                if prefix != group.prefix or not field or field in fields:
                    continue
                meant = get_close_matches(field, fields, n=1, cutoff=0.55)
                if field in (*_OTHER_WORDS_FOR_ENDPOINT, "ENDPOINT"):
                    meant = [each for each in ("ENDPOINT", "BASE_URL", "URL") if each in fields]
                choices = ", ".join(map(group.variable, meant[:1] or fields))
                advice = f"Did you mean {choices}?" if meant else f"The settings are {choices}."
                yield f"{name} is not a setting, so it is ignored. {advice}"

    def _misspelt_switches(self) -> Iterator[str]:
        values = self.variables.values
        for name, value in values.items():
            prefix = name.removesuffix("_ENABLED").rstrip("_")
            if not name.endswith("_ENABLED") or value.lower() not in _TRUE:
                continue
            if prefix in self.installed_sinks:
                if f"{prefix}__ENABLED" not in values:
                    yield f"{name} turns no sink on. Write {prefix}__ENABLED, with two underscores."
            elif name == f"{prefix}__ENABLED" and not self.enabled_sinks:
                meant = get_close_matches(prefix, self.installed_sinks, n=1, cutoff=0.75)
                if meant := meant or self._sinks_of_vendor(prefix):
                    yield f"{name} names no installed sink. Did you mean {meant[0]}__ENABLED?"
                elif any(f"{prefix}__{field}" in values for field in ("ENDPOINT", "PROJECT")):
                    installed = ", ".join(self.installed_sinks)
                    yield f"{name} names no installed sink. Install it, or use one of {installed}."

    def _sinks_of_vendor(self, vendor: str) -> list[str]:
        """The prefixes of the sinks that fall back to variables starting with `vendor`."""
        return [
            prefix
            for prefix, point in self.installed_sinks.items()
            for names in (config_class_of(point) or SinkConfig).vendor_variables({}).values()
            if any(name.startswith(f"{vendor}_") for name in names)
        ]


def _as_variables(name: str, given: object, sinks: Mapping[str, EntryPoint]) -> dict[str, str]:
    """One argument of `Settings`, as the variables that would say the same.

    The judge's fallbacks, the sinks' switches and redaction then need no second set of rules.
    """
    prefix = name.upper()
    own = {group.prefix: group for group in _OWN_GROUPS}
    if prefix not in own and prefix not in sinks:
        names = ", ".join(each.lower() for each in (*own, *sinks))
        raise UsageError(f"Settings has no group {name!r}. It has: {names}.")
    group = own.get(prefix) or config_class_of(sinks[prefix])
    if group and isinstance(given, group):
        given = {field: getattr(given, field) for field in given.model_fields_set}
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise UsageError(f"Settings({name}=...) takes a dict of that group's fields.")
    for field in given:
        if group and field not in group.model_fields:
            raise UsageError(group.no_such_field(field))
    return {
        f"{prefix}__{field.upper()}": _as_text(value)
        for field, value in given.items()
        if value is not None
    }


def _as_text(value: object) -> str:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, set | frozenset):
        value = list(value)
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=_as_text)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
