"""The OTLP sink's settings."""

import re
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import SecretStr, field_validator

from plurai_observability.bridge import SinkConfig, header_pairs, header_secrets, stable_id

_TRACES_PATH = "/v1/traces"
_FULL_URL_VARIABLE = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Such a header chooses the place on the server, as MLflow's x-mlflow-experiment-id does.
_ROUTING_HEADER = re.compile(
    r"(?i)(experiment|project|dataset|tenant|org|organization|space|stream)[-_]?(id|name)?$"
)


class OtlpSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "OTLP"
    endpoint: str
    headers: SecretStr | None = None
    """`name=value,name=value`, percent-encoded as in OpenTelemetry's own variable."""
    resource_attributes: str = ""
    """In the same form. `service.name` is always the project."""
    certificate: str | None = None
    """A PEM file of certificate authorities, to trust beside the system's."""
    client_certificate: str | None = None
    """A PEM file, for a server that asks the client for one."""
    client_key: str | None = None
    """A PEM file, unless `client_certificate` holds the key too."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        inherited = ["endpoint", "headers", "certificate", "client_certificate", "client_key"]
        if "OTLP__ENDPOINT" in variables:
            # OpenTelemetry's credentials belong to its endpoint, which may be another vendor's.
            inherited = ["certificate"]
        return {"resource_attributes": ["OTEL_RESOURCE_ATTRIBUTES"]} | {
            name: [f"OTEL_EXPORTER_OTLP_{scope}{name.upper()}" for scope in ("TRACES_", "")]
            for name in inherited
        }

    @classmethod
    def secrets_within(cls, field: str, value: str) -> set[str]:
        return header_secrets(value)

    @property
    def url(self) -> str:
        if self.sources()["endpoint"].variable == _FULL_URL_VARIABLE:
            return self.endpoint
        return self.endpoint.removesuffix(_TRACES_PATH) + _TRACES_PATH

    def header_values(self) -> dict[str, str]:
        return dict(header_pairs(self.headers.get_secret_value() if self.headers else ""))

    def resource(self) -> dict[str, str]:
        return dict(header_pairs(self.resource_attributes)) | {"service.name": self.project}

    def identity(self) -> dict[str, Any]:
        headers = self.header_values().items()
        routing = sorted((name.lower(), v) for name, v in headers if _ROUTING_HEADER.search(name))
        return self.identity_without_headers() | (
            {"routing": stable_id(routing)} if routing else {}
        )

    def identity_without_headers(self) -> dict[str, Any]:
        return {"endpoint": self.endpoint, "project": self.project, "dataset": self.dataset}

    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self.certificate:
            context.load_verify_locations(self.certificate)
        if self.client_certificate:
            # Without a password, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(self.client_certificate, self.client_key, password="")
        return context

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: SecretStr | None) -> SecretStr | None:
        for name, text in header_pairs(headers.get_secret_value() if headers else ""):
            if not (
                _HEADER_NAME.fullmatch(name) and text and text.isascii() and text.isprintable()
            ):
                raise ValueError("must be name=value pairs with commas between them")
        return headers

    @field_validator("certificate", "client_certificate", "client_key")
    @classmethod
    def _check_the_file(cls, path: str | None) -> str | None:
        if path and not Path(path).is_file():
            raise ValueError("must be the path of a PEM file, and there is no such file")
        return path
