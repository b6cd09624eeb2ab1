"""All that a sink's author needs. docs/writing-a-sink.md explains it."""

from typing import TYPE_CHECKING

from plurai_observability.records.lazy import lazy_names

__all__ = [
    "BaseSink",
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
    "request_timeout",
    "send_in_parts",
    "send_otlp",
    "stable_id",
    "swallowable_error_types",
    "to_text",
]

if TYPE_CHECKING:
    from plurai_observability.bridge.base import BaseSink
    from plurai_observability.bridge.config import SinkConfig
    from plurai_observability.bridge.deadlines import request_timeout
    from plurai_observability.bridge.errors import SendError, swallowable_error_types
    from plurai_observability.bridge.http import HttpClient
    from plurai_observability.bridge.mapping import RunContext
    from plurai_observability.bridge.otlp import OtlpSpan, send_otlp
    from plurai_observability.bridge.parts import send_in_parts
    from plurai_observability.bridge.protocol import (
        DatasetSync,
        ObservabilitySink,
        Receipt,
        RunView,
    )
    from plurai_observability.bridge.texts import to_text
    from plurai_observability.bridge.traces import Experiment, Item, Score, Span, Trace
    from plurai_observability.records.events import (
        Event,
        FaultEvent,
        ModelCall,
        ToolEvent,
        TurnEvent,
    )
    from plurai_observability.records.metrics import RollupMetric
    from plurai_observability.records.trials import TrialResult, TrialStart, stable_id

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.bridge.base": ["BaseSink"],
            "plurai_observability.bridge.config": ["SinkConfig"],
            "plurai_observability.bridge.deadlines": ["request_timeout"],
            "plurai_observability.bridge.errors": ["SendError", "swallowable_error_types"],
            "plurai_observability.bridge.http": ["HttpClient"],
            "plurai_observability.bridge.mapping": ["RunContext"],
            "plurai_observability.bridge.otlp": ["OtlpSpan", "send_otlp"],
            "plurai_observability.bridge.protocol": [
                "DatasetSync",
                "ObservabilitySink",
                "Receipt",
                "RunView",
            ],
            "plurai_observability.bridge.traces": ["Experiment", "Item", "Score", "Span", "Trace"],
            "plurai_observability.records.events": [
                "Event",
                "FaultEvent",
                "ModelCall",
                "ToolEvent",
                "TurnEvent",
            ],
            "plurai_observability.records.metrics": ["RollupMetric"],
            "plurai_observability.records.trials": ["TrialResult", "TrialStart", "stable_id"],
            "plurai_observability.bridge.texts": ["to_text"],
            "plurai_observability.bridge.parts": ["send_in_parts"],
        },
    )
