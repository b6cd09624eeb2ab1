"""Records simulated conversations on one observability platform. Names load on first use."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = [
    "ArizeRunContext",
    "ArizeSink",
    "ArizeSinkConfig",
    "BraintrustRunContext",
    "BraintrustSink",
    "BraintrustSinkConfig",
    "FaultEvent",
    "LangSmithRunContext",
    "LangSmithSink",
    "LangSmithSinkConfig",
    "LangfuseRunContext",
    "LangfuseSink",
    "LangfuseSinkConfig",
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
    "TrialResult",
    "TrialStart",
    "TurnEvent",
    "Verdict",
    "create_observability_sink",
    "read_transcript",
    "run_bench",
    "swallowable_error_types",
]

if TYPE_CHECKING:
    from plurai_observability import (
        ArizeRunContext,
        ArizeSink,
        ArizeSinkConfig,
        BraintrustRunContext,
        BraintrustSink,
        BraintrustSinkConfig,
        FaultEvent,
        LangfuseRunContext,
        LangfuseSink,
        LangfuseSinkConfig,
        LangSmithRunContext,
        LangSmithSink,
        LangSmithSinkConfig,
        ModelCall,
        NoOpSink,
        ObservabilitySink,
        OtlpRunContext,
        OtlpSink,
        OtlpSinkConfig,
        Recorder,
        RollupMetric,
        Settings,
        ToolEvent,
        TrialResult,
        TrialStart,
        TurnEvent,
        Verdict,
        create_observability_sink,
        read_transcript,
        run_bench,
        swallowable_error_types,
    )

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, {"plurai_observability": __all__})
