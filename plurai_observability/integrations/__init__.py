"""One module for each framework. The core reaches them only through `mocks/integration.py`.

They are listed by name, so that none is imported unless the agent uses its package.
"""

BUILT_IN = {
    "langchain_core": f"{__name__}.langchain:LangChain",
    "langgraph": f"{__name__}.langgraph:LangGraph",
    "agents": f"{__name__}.openai_agents:OpenAiAgents",
    "pydantic_ai": f"{__name__}.pydantic_ai:PydanticAi",
    "google.adk": f"{__name__}.google_adk:GoogleAdk",
    "strands": f"{__name__}.strands:Strands",
    "mcp": f"{__name__}.mcp:Mcp",
    "claude_agent_sdk": f"{__name__}.claude_agent_sdk.integration:ClaudeAgentSdk",
    "opentelemetry": f"{__name__}.opentelemetry:OpenTelemetry",
}

ADAPTED_FRAMEWORKS = "LangGraph, LangChain, OpenAI Agents, Pydantic AI, Google ADK or Strands"

PRELOADED_LIBRARIES = (
    *("langgraph", "langchain*", "openai", "anthropic", "pydantic", "numpy"),
    *("httpx", "httpx2", "httpcore", "httpcore2", "h11", "anyio", "certifi"),
)
"""These work when they are imported before a fork. Each integration adds its framework's."""

INJECTED_TYPES = (
    *("InjectedState", "InjectedStore", "InjectedToolArg", "InjectedToolCallId"),
    *("RunnableConfig", "ToolRuntime", "RunContext", "RunContextWrapper", "ToolContext"),
)
"""A tool's parameter with one of these types is filled in by its framework, not by the model."""
