"""The settings, which also decide between Phoenix and Arize AX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from plurai_observability.bridge import SinkConfig

_PHOENIX_ENDPOINTS = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")
_AX_HOST = re.compile(r"(otlp|api|app)\.([\w-]+\.)?arize\.com")
_AX_SERVICE = re.compile(r"(?<=://)(otlp|api|app)\.")
_REGION = re.compile(r"[a-z0-9-]+")


class ArizeSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "ARIZE"
    endpoint: str = "http://localhost:6006"
    """Phoenix's address, or that of AX's collector."""
    api_key: SecretStr | None = None
    space_id: str | None = None
    """Set: Arize AX. Unset: Phoenix, which has no use for the fields below."""
    region: str | None = None
    api_url: str | None = None
    """Of AX's REST API, where it does not follow from `endpoint`."""
    organization_id: str | None = None
    """AX's page addresses hold it, so there are no links without it."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        # A space that is set for the team's other programs must not divert a run from its Phoenix.
        names_a_server = any(name in variables for name in ("ARIZE__ENDPOINT", *_PHOENIX_ENDPOINTS))
        if "ARIZE__SPACE_ID" not in variables and (
            names_a_server or "ARIZE_SPACE_ID" not in variables
        ):
            return {"endpoint": _PHOENIX_ENDPOINTS, "api_key": ["PHOENIX_API_KEY"]}
        account = {"api_key": ["ARIZE_API_KEY"], "space_id": ["ARIZE_SPACE_ID"]}
        if "ARIZE__ENDPOINT" in variables or "ARIZE__REGION" in variables:
            return account
        return account | {
            "endpoint": ["ARIZE_COLLECTOR_ENDPOINT", "ARIZE_SINGLE_HOST", "ARIZE_OTLP_HOST"],
            "api_url": ["ARIZE_SINGLE_HOST", "ARIZE_API_HOST"],
            "region": ["ARIZE_REGION"],
        }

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
        return self
