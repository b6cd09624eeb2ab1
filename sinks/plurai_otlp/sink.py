"""The OTLP sink."""

import json
import ssl
from collections.abc import Sequence

from plurai_observability.bridge import (
    BaseSink,
    HttpClient,
    RunContext,
    Span,
    UsageError,
    send_otlp,
)
from plurai_otlp.config import OtlpSinkConfig
from plurai_otlp.genai import to_otlp


class OtlpRunContext(RunContext):
    """A trial that `OtlpSink` is recording."""


class OtlpSink(BaseSink[OtlpSinkConfig]):
    """OTLP has no read-back, so a send whose outcome is unknown is repeated, with the same ids."""

    config_class = OtlpSinkConfig
    context_class = OtlpRunContext
    requires = ("opentelemetry.proto",)

    def __init__(self, config: OtlpSinkConfig | None = None) -> None:
        super().__init__(config)
        config = self.config
        if (former := config.identity_without_headers()) != config.identity():
            self.former_destination = json.dumps([self.name, former], separators=(",", ":"))
        if files := [n for n in ("certificate", "client_certificate") if getattr(config, n)]:
            try:
                context = config.tls()
            except ssl.SSLError as error:
                names = " or ".join(map(config.variable_of, files))
                raise UsageError(
                    f"{names} cannot be used: {error}. Use PEM, with no password on the key."
                ) from None
            self.http = HttpClient(lambda: context)

    def send_spans(self, spans: Sequence[Span]) -> None:
        config = self.config
        send_otlp(
            self.http,
            config.url,
            map(to_otlp, spans),
            resource=config.resource(),
            headers=config.header_values(),
        )
