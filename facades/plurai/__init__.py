"""What a harness, `simulate.py`, uses. Each name loads on first use."""

from typing import TYPE_CHECKING

from plurai_observability.util.lazy import lazy_names

__all__ = [
    "AgentFault",
    "HarnessFault",
    "LocalMockService",
    "MockService",
    "MockServiceClient",
    "MockToolError",
    "MockToolNode",
    "ProviderFault",
    "SimulationContext",
    "ToolDescriptor",
    "__version__",
    "active_session_id",
    "adapt",
    "adapt_service",
    "apply_mocks",
    "code_action_env",
    "configure",
    "confine_claude_agent",
    "file_row",
    "get_events",
    "get_full_state",
    "get_simulation_context",
    "mcp_url",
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
    from plurai_observability.harness.adapting import adapt
    from plurai_observability.harness.helpers.file_rows import file_row
    from plurai_observability.harness.helpers.input_context import model_input_context
    from plurai_observability.harness.helpers.store_records import store_record
    from plurai_observability.harness.services.adapting import adapt_service
    from plurai_observability.harness.services.mcp_server import mcp_url
    from plurai_observability.integrations.claude_agent_sdk.options import confine_claude_agent
    from plurai_observability.integrations.tool_node import MockToolNode
    from plurai_observability.mocks.api import apply_mocks, mock, mock_wrap, observe
    from plurai_observability.mocks.client import MockServiceClient
    from plurai_observability.mocks.code_actions.install import code_action_env
    from plurai_observability.mocks.context import (
        SimulationContext,
        active_session_id,
        configure,
        get_events,
        get_full_state,
        get_simulation_context,
        mock_service_url,
        start_session,
        world_state,
        world_state_snapshot,
    )
    from plurai_observability.mocks.errors import (
        AgentFault,
        MockToolError,
        ProviderFault,
        mock_result,
    )
    from plurai_observability.mocks.service import LocalMockService, MockService
    from plurai_observability.mocks.session import HarnessFault
    from plurai_observability.records.config import ToolDescriptor
    from plurai_observability.util.version import __version__
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "plurai_observability.harness.adapting": ["adapt"],
            "plurai_observability.harness.helpers.file_rows": ["file_row"],
            "plurai_observability.harness.helpers.input_context": ["model_input_context"],
            "plurai_observability.harness.helpers.store_records": ["store_record"],
            "plurai_observability.harness.services.adapting": ["adapt_service"],
            "plurai_observability.harness.services.mcp_server": ["mcp_url"],
            "plurai_observability.integrations.claude_agent_sdk.options": ["confine_claude_agent"],
            "plurai_observability.integrations.tool_node": ["MockToolNode"],
            "plurai_observability.mocks.api": ["apply_mocks", "mock", "mock_wrap", "observe"],
            "plurai_observability.mocks.client": ["MockServiceClient"],
            "plurai_observability.mocks.code_actions.install": ["code_action_env"],
            "plurai_observability.mocks.context": [
                "SimulationContext",
                "active_session_id",
                "configure",
                "get_events",
                "get_full_state",
                "get_simulation_context",
                "mock_service_url",
                "start_session",
                "world_state",
                "world_state_snapshot",
            ],
            "plurai_observability.mocks.errors": [
                "AgentFault",
                "MockToolError",
                "ProviderFault",
                "mock_result",
            ],
            "plurai_observability.mocks.service": ["LocalMockService", "MockService"],
            "plurai_observability.mocks.session": ["HarnessFault"],
            "plurai_observability.records.config": ["ToolDescriptor"],
            "plurai_observability.util.version": ["__version__"],
        },
    )
