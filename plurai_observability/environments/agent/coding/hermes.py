"""Nous Research's Hermes Agent."""

import json
from typing import ClassVar

from plurai_observability.environments.agent.coding.base import (
    PROGRAM_TIMEOUT_SECONDS,
    SERVER,
    ProgramInvocation,
    ProgramSettings,
    VendorHarness,
)
from plurai_observability.environments.agent.harnesses import paragraphs

_TOOLSETS = {
    "shell": "terminal",
    "file_read": "file",
    "file_edit": "file",
    "code_execution": "code_execution",
    "subagents": "delegation",
    "persistence": "memory",
}
# Hermes looks for MCP tools in the background, and starts without them if it wins that race.
# It does wait for plugins.
_PLUGIN = """def register(context):
    from tools.mcp_tool import discover_mcp_tools

    discover_mcp_tools()
"""


class Hermes(VendorHarness):
    name = "hermes"
    api = "chat/completions"
    provider = "openai"
    command = "hermes"
    install = 'pipx install "hermes-agent[mcp]"'
    sign_of_actions = f"mcp_{SERVER}_"
    tools: ClassVar = {
        "shell": ("terminal", "process"),
        "file_read": ("read_file", "search_files"),
        "file_edit": ("write_file", "patch"),
        "code_execution": ("execute_code",),
        "subagents": ("delegate_task",),
        "persistence": ("memory",),
    }
    capabilities = tuple(tools)
    inseparable: ClassVar = {"file_read": "file_edit", "file_edit": "file_read"}

    def invocation(self, given: ProgramSettings) -> ProgramInvocation:
        kept = {toolset for name, toolset in _TOOLSETS.items() if name not in given.denied}
        server = {"url": given.actions_url, "timeout": PROGRAM_TIMEOUT_SECONDS}
        settings = {
            "model": {
                "default": given.model,
                "provider": "custom",
                "base_url": f"{given.model_url}/v1",
                "api_key": "held-by-the-runner",
                "api_mode": "chat_completions",
            },
            "mcp_servers": {SERVER: server | {"tools": {"resources": False, "prompts": False}}},
            "plugins": {"enabled": ["actions"]},
            # The Environment's limits are the ones that count.
            "agent": {"max_turns": 1_000_000},
            "tools": {"tool_search": {"enabled": "off"}},
            # Each of these would download something.
            "security": {"allow_lazy_installs": False, "tirith_enabled": False},
            "model_catalog": {"enabled": False},
            "lsp": {"enabled": False},
        }
        folder = given.home / ".hermes"
        plugin = folder / "plugins/actions"
        plugin.mkdir(parents=True)
        (plugin / "plugin.yaml").write_text("name: actions\n", encoding="utf-8")
        (plugin / "__init__.py").write_text(_PLUGIN, encoding="utf-8")
        (folder / "config.yaml").write_text(json.dumps(settings), encoding="utf-8")
        return ProgramInvocation(
            arguments=[
                f"--toolsets={','.join([*sorted(kept), SERVER])}",
                f"--oneshot={paragraphs(given.instructions, given.prompt)}",
            ],
            variables={"HERMES_API_TIMEOUT": str(PROGRAM_TIMEOUT_SECONDS)},
        )

    def response(self, output: str) -> str:
        return output.strip()
