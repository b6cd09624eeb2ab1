"""OpenAI's Codex."""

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

# These reach OpenAI's services or the desktop, and no capability stands for them.
_NEVER = (
    *("apps", "plugins", "remote_plugin", "tool_suggest", "image_generation", "computer_use"),
    *("browser_use", "in_app_browser", "memories", "goals", "hooks", "daemon_auto_start"),
    *("enable_request_compression", "unbounded_connection_retries"),
)


class Codex(VendorHarness):
    name = "codex"
    api = "responses"
    provider = "openai"
    command = "codex"
    install = "pip install openai-codex"
    bundled = ("codex_cli_bin", "bin/codex")
    tools: ClassVar = {
        "shell": ("exec_command", "write_stdin", "shell", "shell_command"),
        "file_read": ("view_image",),
        "file_edit": ("apply_patch",),
        "web_search": ("web_search",),
        "subagents": ("spawn_agent",),
    }
    capabilities = tuple(tools)
    # Read-only, it runs each command in a sandbox of its own, which may not start inside ours.
    inseparable: ClassVar = {"file_edit": "shell"}

    def invocation(self, given: ProgramSettings) -> ProgramInvocation:
        denied = given.denied
        features = dict.fromkeys(_NEVER, False) | {
            "shell_tool": "shell" not in denied,
            "view_image": "file_read" not in denied,
            "multi_agent": "subagents" not in denied,
        }
        settings = {
            "model": given.model,
            "developer_instructions": given.instructions,
            "approval_policy": "never",
            # Only this stops apply_patch. Otherwise isolation is the Runtime's job.
            "sandbox_mode": "read-only" if "file_edit" in denied else "danger-full-access",
            "web_search": "disabled" if "web_search" in denied else "live",
            "agents.enabled": "subagents" not in denied,
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "model_provider": "runner",
            "model_providers.runner.name": "runner",
            "model_providers.runner.base_url": f"{given.model_url}/v1",
            "model_providers.runner.stream_idle_timeout_ms": PROGRAM_TIMEOUT_SECONDS * 1000,
            f"mcp_servers.{SERVER}.url": given.actions_url,
            f"mcp_servers.{SERVER}.required": True,
            f"mcp_servers.{SERVER}.default_tools_approval_mode": "approve",
            f"mcp_servers.{SERVER}.tool_timeout_sec": PROGRAM_TIMEOUT_SECONDS,
            **{f"features.{name}": value for name, value in features.items()},
        }
        folder = given.home / ".codex"
        folder.mkdir()
        toml = "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        (folder / "config.toml").write_text(toml, encoding="utf-8")
        # Strict, so that a version which lacks one of these switches does not ignore it.
        arguments = ["exec", "--json", "--strict-config", "--skip-git-repo-check", "-"]
        return ProgramInvocation(arguments=arguments, stdin=given.prompt)

    def response(self, output: str) -> str:
        response = ""
        for line in output.split("\n"):
            match json.loads(line) if line.startswith("{") and line.endswith("}") else None:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                    response = text
                case {"type": "turn.failed", "error": {"message": message}}:
                    raise AgentFault(f"{self.name} failed: {message}")
        return response


def _toml(value: object) -> str:
    """JSON's scalars are TOML's, but for surrogate pairs and a bare DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
