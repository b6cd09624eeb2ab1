"""The settings, which also decide between Phoenix and Arize AX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from plurai_observability.bridge import SinkConfig, header_secrets

# Phoenix's client reads these two, and arize-phoenix-otel does not.
_CLIENT_ENDPOINT, _OLD_CLIENT_ENDPOINT = "PHOENIX_ENDPOINT", "PHOENIX_BASE_URL"
_GRPC_PORT = 4317
_AX_HOST = re.compile(r"(otlp|api|app)\.([\w-]+\.)?arize\.com")
_AX_SERVICE = re.compile(r"(?<=://)(otlp|api|app)\.")
_REGION = re.compile(r"[a-z0-9-]+")


class ArizeSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "ARIZE"
    endpoint: str = "http://localhost:6006"
    """Phoenix's address, or that of AX's collector."""
    api_key: SecretStr | None = None
    headers: SecretStr | None = None
    """For Phoenix: `name=value,name=value`, percent-encoded, such as a gateway's credentials."""
    space_id: str | None = None
    """Set: Arize AX. Unset: Phoenix, which has no use for the fields below."""
    region: str | None = None
    api_url: str | None = None
    """Of AX's REST API, where it does not follow from `endpoint`."""
    organization_id: str | None = None
    """AX's page addresses hold it, so there are no links without it."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        phoenix = _phoenix_variables(variables)
        # A space that is set for the team's other programs must not divert a run from its Phoenix.
        names_a_server = any(
            name in variables for name in ("ARIZE__ENDPOINT", *phoenix["endpoint"])
        )
        if "ARIZE__SPACE_ID" not in variables and (
            names_a_server or "ARIZE_SPACE_ID" not in variables
        ):
            return phoenix
        account = {"api_key": ["ARIZE_API_KEY"], "space_id": ["ARIZE_SPACE_ID"]}
        if "ARIZE__ENDPOINT" in variables or "ARIZE__REGION" in variables:
            return account
        return account | {
            "endpoint": ["ARIZE_COLLECTOR_ENDPOINT", "ARIZE_SINGLE_HOST", "ARIZE_OTLP_HOST"],
            "api_url": ["ARIZE_SINGLE_HOST", "ARIZE_API_HOST"],
            "region": ["ARIZE_REGION"],
        }

    @classmethod
    def secrets_within(cls, field: str, value: str) -> set[str]:
        return header_secrets(value) if field == "headers" else {value}

    def credential_variables(self) -> str:
        given = [name for name in ("api_key", "headers") if getattr(self, name)]
        return " and ".join(map(self.variable_of, given or ["api_key"]))

    def phoenix_headers(self) -> dict[str, str]:
        from phoenix.otel.settings import parse_env_headers

        headers = parse_env_headers(self.headers.get_secret_value()) if self.headers else {}
        # It would move every trace to the project that the agent's production traffic uses.
        headers.pop("x-project-name", None)
        if self.api_key:
            headers["authorization"] = f"Bearer {self.api_key.get_secret_value()}"
        return headers

    def ax_url(self, service: str) -> str:
        """Of `otlp`, `api` or `app`. Each has a host named after it, or one host serves all."""
        known = self.endpoint if service == "otlp" else self.api_url or self.endpoint
        if service == "api" and self.api_url:
            return known
        return _AX_SERVICE.sub(f"{service}.", known, count=1)

    def identity(self) -> dict[str, Any]:
        place = super().identity()
        return {name: place[name] for name in ("endpoint", "space_id", "project", "dataset")}

    @model_validator(mode="before")
    @classmethod
    def _complete_ax_addresses(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("space_id"):
            return given
        region = str(given.get("region") or "")
        domain = f"{region}.arize.com" if _REGION.fullmatch(region) else "arize.com"
        given = {"endpoint": f"otlp.{domain}"} | given
        # Arize's own variables hold bare hosts.
        return given | {
            name: f"https://{given[name]}"
            for name in ("endpoint", "api_url")
            if "://" not in str(given.get(name, "://"))
        }

    @field_validator("endpoint", "api_url")
    @classmethod
    def _drop_the_route(cls, url: str | None) -> str | None:
        return url and re.sub(r"/+(v1/traces|v1|v2)/*$", "", url)

    @field_validator("region")
    @classmethod
    def _check_region(cls, region: str | None) -> str | None:
        if region and not _REGION.fullmatch(region):
            raise ValueError("must be a region such as eu-west-1a")
        return region

    @field_validator("space_id")
    @classmethod
    def _check_space_id(cls, space_id: str | None) -> str | None:
        if space_id and not re.fullmatch(r"[!-~]+", space_id):
            raise ValueError("must be the space's id, not its name. Copy it from Space Settings")
        return space_id or None

    @model_validator(mode="after")
    def _check_the_account(self) -> Self:
        if self.space_id and not self.api_key:
            raise ValueError(
                "ARIZE__API_KEY is not set, and Arize AX needs it. "
                "Set it or ARIZE_API_KEY in the environment or in .env"
            )
        if not self.space_id and _AX_HOST.fullmatch(urlsplit(self.endpoint).hostname or ""):
            raise ValueError("The endpoint is Arize AX's, which needs ARIZE__SPACE_ID. Set it")
        if not self.space_id and urlsplit(self.endpoint).port == _GRPC_PORT:
            raise ValueError(
                f"The endpoint's port, {_GRPC_PORT}, is Phoenix's gRPC port. "
                "Set ARIZE__ENDPOINT to its HTTP address, which usually has port 6006"
            )
        return self


def _phoenix_variables(variables: Mapping[str, str]) -> dict[str, list[str]]:
    """The variables that arize-phoenix-otel reads, by field.

    Its own getters are not called. They search every parent folder for `.env.phoenix`, and fall
    back to OpenTelemetry's variables, so either could send a run to some other program's server.
    """
    found = {"endpoint": [_CLIENT_ENDPOINT, _OLD_CLIENT_ENDPOINT]}
    # The import takes half a second, which is wasted when none of its variables is set.
    if not any(name.startswith("PHOENIX_") for name in variables):
        return found
    try:
        from phoenix.otel import settings
    except ImportError:
        # Building the sink names the extra that is missing.
        return found
    found["endpoint"].insert(1, settings.ENV_PHOENIX_COLLECTOR_ENDPOINT)
    found["api_key"] = [settings.ENV_PHOENIX_API_KEY]
    # They hold the credentials of the server that Phoenix's own variables name.
    if "ARIZE__ENDPOINT" not in variables:
        found["headers"] = [settings.ENV_PHOENIX_CLIENT_HEADERS]
    return found
