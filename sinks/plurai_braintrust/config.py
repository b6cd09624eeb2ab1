"""The Braintrust sink's settings."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import SecretStr, field_validator

from plurai_observability.bridge import SinkConfig


class BraintrustSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "BRAINTRUST"
    endpoint: str | None = None
    """The API's URL. Unset, it is the one that the organization names at login."""
    api_key: SecretStr
    app_url: str = "https://www.braintrust.dev"
    org_name: str | None = None
    """Needed with a key that belongs to several organizations."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        return {
            "endpoint": ["BRAINTRUST_API_URL"],
            "api_key": ["BRAINTRUST_API_KEY"],
            "app_url": ["BRAINTRUST_APP_URL"],
            "org_name": ["BRAINTRUST_ORG_NAME"],
        }

    @field_validator("endpoint")
    @classmethod
    def _without_version(cls, endpoint: str | None) -> str | None:
        return endpoint and endpoint.rstrip("/").removesuffix("/v1")
