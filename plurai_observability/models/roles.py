"""The backend's language models, by role. Nothing loads until a scenario needs one."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

from plurai_observability.models import Cache, Caller, Endpoint, Model
from plurai_observability.models.cache import FOLDER
from plurai_observability.models.endpoint import endpoint_of
from plurai_observability.models.prices import has_price, has_price_list
from plurai_observability.records.credentials import is_secret
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import ModelUse, TrialKey
from plurai_observability.settings.settings import ModelSettings, Settings
from plurai_observability.util.errors import UsageError, missing_extra

Role = Literal["simulator", "judge", "tool"]


class Roles:
    """Gives each role its model.

    The simulator's model plays users and tools. The judge's model judges, and checks the answers
    of played tools.
    """

    def __init__(
        self, bench_folder: Path, settings: Settings | None, redact: Collection[str] = ()
    ) -> None:
        self._redact = redact
        self._cache_folder = bench_folder / FOLDER
        self._given = settings
        self._models: dict[Endpoint, Model] = {}
        self._secrets: set[str] = set()
        # Only known credentials leave a prompt. A simulated user must be able to say a password
        # that the scenario gives them, or text that a `redact:` pattern matches.
        self._prompt_redactor = Redactor(known_only=True)

    @cached_property
    def settings(self) -> Settings:
        settings = self._given or Settings()
        self.add_secrets(settings.secrets())
        return settings

    def require(self, needs: Mapping[Role, str], use: ModelUse) -> None:
        """Raises UsageError unless each role can be played. `needs` says why it is needed."""
        for role, need in needs.items():
            group = self._group(role)
            if group.model is None:
                either = "JUDGE__MODEL or SIMULATOR__MODEL" if role == "judge" else None
                raise UsageError(
                    f"{need} needs a language model. Set {either or group.variable('model')}, "
                    "as provider/model, in the environment or in .env (with a served backend, "
                    "the server's)."
                )
            if use.cache == "replay":
                if not self._cache_folder.is_dir():
                    raise UsageError(
                        f"--cache replay finds no {self._cache_folder}. "
                        "Run once with --cache record."
                    )
                continue
            model = self._model(role)
            model.prepare()
            if use.priced and not has_price(model.endpoint):
                if not has_price_list():
                    raise missing_extra(f"--max-cost, for the price of {group.model},", "models")
                raise UsageError(
                    f"--max-cost needs the price of {group.model}, which is not known. Set "
                    f"{model.endpoint.setting('price')} to US dollars per million input and "
                    "output tokens, such as 0.15,0.60, or 0,0 if it is free."
                )

    def caller(
        self, role: Role, key: TrialKey, *scope: object, played_by: Role | None = None
    ) -> Caller:
        return Caller(
            self._model(played_by or role),
            role,
            cache=None if key.cache == "off" else self._cache(key.cache),
            scope=(key.scenario_id, key.trial, *scope),
            redactor=self._prompt_redactor,
        )

    def add_secrets(self, values: Iterable[str]) -> None:
        """Keeps these out of prompts and the cache too, such as keys that only the agent loads."""
        # A local server's key is often a word such as "none" or "test", which prompts need.
        self._secrets.update(filter(is_secret, values))
        self._prompt_redactor.add_secrets(self._secrets)

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.aclose()

    def _cache(self, mode: Literal["record", "replay", "auto"]) -> Cache:
        return Cache(self._cache_folder, mode, self._secrets, self._format_1_secrets, self._redact)

    @cached_property
    def _format_1_secrets(self) -> list[str]:
        """This rule is part of the names of recorded files, so it must never change."""
        return [
            value
            for layer in self.settings.variables.layers
            for name, value in layer.items()
            if len(value) >= 16 and name.endswith(("KEY", "TOKEN", "SECRET", "PASSWORD"))
        ]

    def _group(self, role: Role) -> ModelSettings:
        return self.settings.judge if role == "judge" else self.settings.simulator

    def _model(self, role: Role) -> Model:
        endpoint = endpoint_of(self._group(role))
        return self._models.setdefault(endpoint, Model(endpoint))
