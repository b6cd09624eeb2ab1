"""The Langfuse sink's settings."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import SecretStr, field_validator

from plurai_observability.bridge import SinkConfig, Trace, stable_id

_ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")
EXPERIMENT_ENVIRONMENT = "sdk-experiment"
"""Langfuse's default views and evaluators skip it, so production judges do not score trials."""
_FIRST_RELEASES_ENVIRONMENT = "simulation"
_API_PATH = re.compile(r"/api/public(/otel(/v1/traces)?)?\Z")


class LangfuseSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "LANGFUSE"
    endpoint: str = "https://cloud.langfuse.com"
    project: str = ""
    """The keys decide the project. If this names another, delivery says so."""
    public_key: SecretStr
    secret_key: SecretStr
    environment: str | None = None
    """Of every trace. Unset, trials and an application's conversations each get their own."""
    live_environment: str = "default"
    """Of an application's conversations, when `environment` is unset."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        return {
            "endpoint": ["LANGFUSE_BASE_URL", "LANGFUSE_HOST"],
            "public_key": ["LANGFUSE_PUBLIC_KEY"],
            "secret_key": ["LANGFUSE_SECRET_KEY"],
            # It never applies to trials, which must not mix with production's traces.
            "live_environment": ["LANGFUSE_TRACING_ENVIRONMENT"],
        }

    def environment_of(self, trace: Trace) -> str:
        if trace.live:
            return self.environment or self.live_environment
        return self.trials_environment(trace.id_scheme)

    def trials_environment(self, id_scheme: int) -> str:
        """A delivery that release 0.1 began is finished in the environment that it began in."""
        default = EXPERIMENT_ENVIRONMENT if id_scheme > 1 else _FIRST_RELEASES_ENVIRONMENT
        return self.environment or default

    def basic_token(self) -> str:
        pair = f"{self.public_key.get_secret_value()}:{self.secret_key.get_secret_value()}"
        return base64.b64encode(pair.encode()).decode()

    def secrets(self) -> set[str]:
        return super().secrets() | {self.basic_token()}

    def credential_variables(self) -> str:
        # Each cloud region answers 401 to the keys of another.
        keys = super().credential_variables()
        return f"{keys}, and that they were made at {self.endpoint}"

    def identity(self) -> dict[str, Any]:
        return {
            "endpoint": self.endpoint,
            "dataset": self.dataset,
            # The default keeps its first name here, or old runs would be sent again.
            "environment": self.environment or _FIRST_RELEASES_ENVIRONMENT,
            "key": stable_id(self.public_key.get_secret_value()),
        }

    @field_validator("endpoint")
    @classmethod
    def _drop_the_api_path(cls, endpoint: str) -> str:
        return _API_PATH.sub("", endpoint)

    @field_validator("public_key")
    @classmethod
    def _refuse_a_secret_key(cls, key: SecretStr) -> SecretStr:
        if key.get_secret_value().startswith("sk-lf-"):
            raise ValueError("holds a secret key. The public key starts with pk-lf-")
        return key

    @field_validator("environment", "live_environment")
    @classmethod
    def _check_the_environment(cls, environment: str | None) -> str | None:
        """The server would silently file any other name under `default`."""
        if environment is not None and not _ENVIRONMENT.fullmatch(
            environment := environment.lower()
        ):
            raise ValueError(
                "must be up to 40 letters, digits, '-' and '_', and not start with 'langfuse'"
            )
        return environment
