"""Records simulated conversations on one observability platform. Names load on first use."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = [
    "AgentInput",
    "ArizeRunContext",
    "ArizeSink",
    "ArizeSinkConfig",
    "BraintrustRunContext",
    "BraintrustSink",
    "BraintrustSinkConfig",
    "FaultEvent",
    "Integration",
    "LangSmithRunContext",
    "LangSmithSink",
    "LangSmithSinkConfig",
    "LangfuseRunContext",
    "LangfuseSink",
    "LangfuseSinkConfig",
    "ListedTool",
    "ModelCall",
    "NoOpSink",
    "ObservabilitySink",
    "OtlpRunContext",
    "OtlpSink",
    "OtlpSinkConfig",
    "Recorder",
    "RollupMetric",
    "Settings",
    "ToolEvent",
    "ToolListing",
    "TrialResult",
    "TrialStart",
    "TurnEvent",
    "Verdict",
    "after_import",
    "create_observability_sink",
    "gate_call",
    "read_transcript",
    "run_bench",
    "swallowable_error_types",
]

if TYPE_CHECKING:
    from plurai_arize import ArizeRunContext, ArizeSink, ArizeSinkConfig
    from plurai_braintrust import BraintrustRunContext, BraintrustSink, BraintrustSinkConfig
    from plurai_langfuse import LangfuseRunContext, LangfuseSink, LangfuseSinkConfig
    from plurai_langsmith import LangSmithRunContext, LangSmithSink, LangSmithSinkConfig
    from plurai_observability.api.run import run_bench
    from plurai_observability.bridge.errors import swallowable_error_types
    from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
    from plurai_observability.bridge.sink.factory import create_observability_sink
    from plurai_observability.mocks.adapted import AgentInput
    from plurai_observability.mocks.dispatch import gate_call
    from plurai_observability.mocks.integration import Integration
    from plurai_observability.mocks.listing import ListedTool, ToolListing
    from plurai_observability.recorder.recorder import Recorder
    from plurai_observability.records.events import FaultEvent, ModelCall, ToolEvent, TurnEvent
    from plurai_observability.records.metrics import RollupMetric
    from plurai_observability.records.trials import TrialResult, TrialStart, Verdict
    from plurai_observability.settings.settings import Settings
    from plurai_observability.store.transcripts import read_transcript
    from plurai_observability.util.on_import import after_import
    from plurai_otlp import OtlpRunContext, OtlpSink, OtlpSinkConfig

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_arize": ["ArizeRunContext", "ArizeSink", "ArizeSinkConfig"],
            "plurai_braintrust": ["BraintrustRunContext", "BraintrustSink", "BraintrustSinkConfig"],
            "plurai_langfuse": ["LangfuseRunContext", "LangfuseSink", "LangfuseSinkConfig"],
            "plurai_langsmith": ["LangSmithRunContext", "LangSmithSink", "LangSmithSinkConfig"],
            "plurai_observability.api.run": ["run_bench"],
            "plurai_observability.bridge.errors": ["swallowable_error_types"],
            "plurai_observability.bridge.protocol": ["NoOpSink", "ObservabilitySink"],
            "plurai_observability.bridge.sink.factory": ["create_observability_sink"],
            "plurai_observability.mocks.adapted": ["AgentInput"],
            "plurai_observability.mocks.dispatch": ["gate_call"],
            "plurai_observability.mocks.integration": ["Integration"],
            "plurai_observability.mocks.listing": ["ListedTool", "ToolListing"],
            "plurai_observability.recorder.recorder": ["Recorder"],
            "plurai_observability.records.events": [
                "FaultEvent",
                "ModelCall",
                "ToolEvent",
                "TurnEvent",
            ],
            "plurai_observability.records.metrics": ["RollupMetric"],
            "plurai_observability.records.trials": ["TrialResult", "TrialStart", "Verdict"],
            "plurai_observability.settings.settings": ["Settings"],
            "plurai_observability.store.transcripts": ["read_transcript"],
            "plurai_observability.util.on_import": ["after_import"],
            "plurai_otlp": ["OtlpRunContext", "OtlpSink", "OtlpSinkConfig"],
        },
    )
