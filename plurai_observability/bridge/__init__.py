"""All that a sink's author needs. docs/writing-a-sink.md explains it."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = [
    "AGENT_CLOCK",
    "BaseSink",
    "DatasetRow",
    "DatasetSync",
    "Event",
    "Experiment",
    "FaultEvent",
    "HttpClient",
    "Item",
    "ModelCall",
    "ObservabilitySink",
    "OtlpSpan",
    "Receipt",
    "Review",
    "RollupMetric",
    "RunContext",
    "RunView",
    "Score",
    "SendError",
    "SinkConfig",
    "Span",
    "ToolEvent",
    "Trace",
    "TrialResult",
    "TrialStart",
    "TurnEvent",
    "UsageError",
    "eval_names",
    "header_pairs",
    "header_secrets",
    "httpx_client",
    "request_timeout",
    "requests_session",
    "require_sdk",
    "sdk_is_at_least",
    "send_in_parts",
    "send_otlp",
    "stable_id",
    "swallowable_error_types",
    "to_text",
]

if TYPE_CHECKING:
    from plurai_observability.bridge.deadlines import request_timeout
    from plurai_observability.bridge.errors import SendError, swallowable_error_types
    from plurai_observability.bridge.protocol import (
        DatasetSync,
        ObservabilitySink,
        Receipt,
        RunView,
    )
    from plurai_observability.bridge.sink.base import BaseSink
    from plurai_observability.bridge.sink.http import HttpClient, send_in_parts
    from plurai_observability.bridge.sink.otlp import (
        OtlpSpan,
        header_pairs,
        header_secrets,
        send_otlp,
    )
    from plurai_observability.bridge.sink.sdks import (
        httpx_client,
        requests_session,
        require_sdk,
        sdk_is_at_least,
    )
    from plurai_observability.bridge.trace.cleaning import to_text
    from plurai_observability.bridge.trace.clock import AGENT_CLOCK
    from plurai_observability.bridge.trace.mapping import RunContext, eval_names
    from plurai_observability.bridge.trace.reading import DatasetRow, Review
    from plurai_observability.bridge.trace.types import Experiment, Item, Score, Span, Trace
    from plurai_observability.records.events import (
        Event,
        FaultEvent,
        ModelCall,
        ToolEvent,
        TurnEvent,
    )
    from plurai_observability.records.metrics import RollupMetric
    from plurai_observability.records.trials import TrialResult, TrialStart, stable_id
    from plurai_observability.settings.base import SinkConfig
    from plurai_observability.util.errors import UsageError

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.bridge.trace.reading": ["DatasetRow", "Review"],
            "plurai_observability.bridge.sink.sdks": [
                "eval_names",
                "httpx_client",
                "requests_session",
                "require_sdk",
                "sdk_is_at_least",
            ],
            "plurai_observability.bridge.deadlines": ["request_timeout"],
            "plurai_observability.bridge.errors": ["SendError", "swallowable_error_types"],
            "plurai_observability.bridge.protocol": [
                "DatasetSync",
                "ObservabilitySink",
                "Receipt",
                "RunView",
            ],
            "plurai_observability.bridge.sink.base": ["BaseSink"],
            "plurai_observability.bridge.sink.http": ["HttpClient", "send_in_parts"],
            "plurai_observability.bridge.sink.otlp": [
                "OtlpSpan",
                "header_pairs",
                "header_secrets",
                "send_otlp",
            ],
            "plurai_observability.bridge.trace.clock": ["AGENT_CLOCK"],
            "plurai_observability.bridge.trace.mapping": ["RunContext", "eval_names"],
            "plurai_observability.bridge.trace.types": [
                "Experiment",
                "Item",
                "Score",
                "Span",
                "Trace",
            ],
            "plurai_observability.records.events": [
                "Event",
                "FaultEvent",
                "ModelCall",
                "ToolEvent",
                "TurnEvent",
            ],
            "plurai_observability.records.metrics": ["RollupMetric"],
            "plurai_observability.records.trials": ["TrialResult", "TrialStart", "stable_id"],
            "plurai_observability.settings.base": ["SinkConfig"],
            "plurai_observability.util.errors": ["UsageError"],
            "plurai_observability.bridge.trace.cleaning": ["to_text"],
        },
    )
