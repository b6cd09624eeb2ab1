"""What a harness, `simulate.py`, uses. Each name loads on first use."""

from typing import TYPE_CHECKING

from plurai_observability.records.lazy import lazy_names

__all__ = [
    "AgentFault",
    "HarnessFault",
    "LocalMockService",
    "MockService",
    "MockServiceClient",
    "MockToolError",
    "MockToolNode",
    "SimulationContext",
    "ToolDescriptor",
    "__version__",
    "active_session_id",
    "apply_mocks",
    "code_action_env",
    "configure",
    "confine_claude_agent",
    "file_row",
    "get_events",
    "get_full_state",
    "get_simulation_context",
    "mock",
    "mock_result",
    "mock_service_url",
    "mock_wrap",
    "model_input_context",
    "observe",
    "start_session",
    "store_record",
    "world_state",
    "world_state_snapshot",
]

if TYPE_CHECKING:
    from plurai_observability.harness.code_actions.surface import code_action_env
    from plurai_observability.harness.connection import (
        configure,
        get_events,
        get_full_state,
        mock_service_url,
        start_session,
        world_state_snapshot,
    )
    from plurai_observability.harness.context import (
        SimulationContext,
        active_session_id,
        get_simulation_context,
        world_state,
    )
    from plurai_observability.harness.helpers.file_rows import file_row
    from plurai_observability.harness.helpers.input_context import model_input_context
    from plurai_observability.harness.helpers.store_records import store_record
    from plurai_observability.harness.host_effects.options import confine_claude_agent
    from plurai_observability.harness.mocking.decorators import mock, observe
    from plurai_observability.harness.mocking.tool_node import MockToolNode
    from plurai_observability.harness.mocking.wrapping import apply_mocks, mock_wrap
    from plurai_observability.records.version import __version__
    from plurai_observability.world.client import MockServiceClient
    from plurai_observability.world.config import ToolDescriptor
    from plurai_observability.world.faults import AgentFault, HarnessFault
    from plurai_observability.world.responses import MockToolError, mock_result
    from plurai_observability.world.service import LocalMockService, MockService
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.harness.code_actions.surface": ["code_action_env"],
            "plurai_observability.harness.connection": [
                "configure",
                "get_events",
                "get_full_state",
                "mock_service_url",
                "start_session",
                "world_state_snapshot",
            ],
            "plurai_observability.harness.context": [
                "SimulationContext",
                "active_session_id",
                "get_simulation_context",
                "world_state",
            ],
            "plurai_observability.harness.helpers.file_rows": ["file_row"],
            "plurai_observability.harness.helpers.input_context": ["model_input_context"],
            "plurai_observability.harness.helpers.store_records": ["store_record"],
            "plurai_observability.harness.host_effects.options": ["confine_claude_agent"],
            "plurai_observability.harness.mocking.decorators": ["mock", "observe"],
            "plurai_observability.harness.mocking.tool_node": ["MockToolNode"],
            "plurai_observability.harness.mocking.wrapping": ["apply_mocks", "mock_wrap"],
            "plurai_observability.records.version": ["__version__"],
            "plurai_observability.world.client": ["MockServiceClient"],
            "plurai_observability.world.config": ["ToolDescriptor"],
            "plurai_observability.world.faults": ["AgentFault", "HarnessFault"],
            "plurai_observability.world.responses": ["MockToolError", "mock_result"],
            "plurai_observability.world.service": ["LocalMockService", "MockService"],
        },
    )
