"""Anthropic's Claude Code."""

import json
from typing import ClassVar

from plurai_observability.environments.agent.coding.base import (
    PROGRAM_TIMEOUT_SECONDS,
    SERVER,
    ProgramInvocation,
    ProgramSettings,
    VendorHarness,
)
from plurai_observability.mocks.errors import AgentFault


class ClaudeCode(VendorHarness):
    name = "claude-code"
    api = "messages"
    provider = "anthropic"
    command = "claude"
    install = "pip install claude-agent-sdk"
    bundled = ("claude_agent_sdk", "_bundled/claude")
    tools: ClassVar = {
        "shell": ("Bash",),
        "file_read": ("Read", "Glob", "Grep"),
        "file_edit": ("Write", "Edit", "NotebookEdit"),
        "web_search": ("WebSearch",),
        "network_fetch": ("WebFetch",),
        "subagents": ("Agent", "Task"),
    }
    capabilities = tuple(tools)

    def invocation(self, given: ProgramSettings) -> ProgramInvocation:
        kept = [t for name, own in self.tools.items() if name not in given.denied for t in own]
        server = {"type": "http", "url": given.actions_url}
        instructions = given.home / "instructions.md"
        instructions.write_text(given.instructions, encoding="utf-8")
        milliseconds = str(PROGRAM_TIMEOUT_SECONDS * 1000)
        return ProgramInvocation(
            arguments=[
                *("--print", "--output-format=json", f"--model={given.model}"),
                *("--no-session-persistence", "--disable-slash-commands", "--setting-sources="),
                f"--append-system-prompt-file={instructions}",
                f"--mcp-config={json.dumps({'mcpServers': {SERVER: server}})}",
                "--strict-mcp-config",
                # A list of what stays, so that a tool which a later version adds is left out.
                f"--tools={','.join(kept)}",
                f"--allowedTools={','.join([*kept, f'mcp__{SERVER}'])}",
                "--permission-mode=dontAsk",
            ],
            stdin=given.prompt,
            variables={
                "ANTHROPIC_BASE_URL": given.model_url,
                "ANTHROPIC_API_KEY": "held-by-the-runner",
                "API_TIMEOUT_MS": milliseconds,
                "MCP_TOOL_TIMEOUT": milliseconds,
                "CLAUDE_CODE_TMPDIR": str(given.home / "tmp"),
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
                # `@path` in a prompt would read a file with no tool.
                "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",
            },
        )

    def response(self, output: str) -> str:
        try:
            result = json.loads(output)
        except ValueError:
            return output.strip()
        if result.get("is_error"):
            raise AgentFault(f"{self.name} failed: {result.get('result') or result.get('errors')}")
        return str(result.get("result") or "")
