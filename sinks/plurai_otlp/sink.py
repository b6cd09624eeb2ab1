"""The OTLP sink and its settings."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar
from urllib.parse import unquote

from pydantic import SecretStr, field_validator

from plurai_observability.bridge import BaseSink, RunContext, SinkConfig, Span, send_otlp
from plurai_otlp.genai import to_otlp

_TRACES_PATH = "/v1/traces"
_FULL_URL_VARIABLE = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CREDENTIAL_NAME = re.compile("auth|key|token|secret|password|cookie", re.IGNORECASE)
# Redacting the 1 of `x-scope-orgid=1` would ruin every transcript.
_SHORTEST_UNNAMED_SECRET = 8


class OtlpSinkConfig(SinkConfig):
    prefix: ClassVar[str] = "OTLP"
    endpoint: str
    headers: SecretStr | None = None
    """`name=value,name=value`, percent-encoded as in OpenTelemetry's own variable."""

    @classmethod
    def vendor_variables(cls, variables: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
        if "OTLP__ENDPOINT" in variables:
            # OpenTelemetry's headers hold the key to its endpoint, which may be another vendor's.
            return {}
        return {
            "endpoint": [_FULL_URL_VARIABLE, "OTEL_EXPORTER_OTLP_ENDPOINT"],
            "headers": ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"],
        }

    @classmethod
    def secrets_within(cls, field: str, value: str) -> set[str]:
        secrets = set()
        for name, text in _pairs(value):
            if _CREDENTIAL_NAME.search(name) or len(text) >= _SHORTEST_UNNAMED_SECRET:
                secrets |= {text, re.sub(r"(?i)^(bearer|basic|token) +", "", text)}
        return secrets

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: SecretStr | None) -> SecretStr | None:
        for name, text in _pairs(headers.get_secret_value() if headers else ""):
            if not (
                _HEADER_NAME.fullmatch(name) and text and text.isascii() and text.isprintable()
            ):
                raise ValueError("must be name=value pairs with commas between them")
        return headers


class OtlpRunContext(RunContext):
    """A trial that `OtlpSink` is recording."""


class OtlpSink(BaseSink[OtlpSinkConfig]):
    """OTLP has no read-back, so a send whose outcome is unknown is repeated, with the same ids."""

    config_class = OtlpSinkConfig
    context_class = OtlpRunContext
    requires = ("opentelemetry.proto",)

    def send_spans(self, spans: Sequence[Span]) -> None:
        config = self.config
        url = config.endpoint
        if config.sources()["endpoint"].variable != _FULL_URL_VARIABLE:
            url = url.removesuffix(_TRACES_PATH) + _TRACES_PATH
        send_otlp(
            self.http,
            url,
            map(to_otlp, spans),
            resource={"service.name": config.project},
            headers=dict(_pairs(config.headers.get_secret_value() if config.headers else "")),
        )


def _pairs(headers: str) -> list[tuple[str, str]]:
    parts = [pair.partition("=") for pair in headers.split(",") if pair.strip()]
    return [(name.strip(), unquote(text).strip()) for name, _, text in parts]
