"""`plurai.confine_claude_agent`."""

import dataclasses
import importlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from plurai_observability.integrations.claude_agent_sdk.folders import folders_of
from plurai_observability.integrations.claude_agent_sdk.gate import Gate, runs_code, unrouted
from plurai_observability.integrations.claude_agent_sdk.jail import jailed_program
from plurai_observability.integrations.claude_agent_sdk.servers import served_by_mocks, server_name
from plurai_observability.mocks.code_actions.install import code_action_env, stand_ins_folder
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, active

Options = TypeVar("Options")


def confine_claude_agent(
    options: Options, grant: Iterable[str] = (), *, sandbox: bool = True
) -> Options:
    """A copy of a `ClaudeAgentOptions` that keeps the agent within the active trial.

    `grant` names the built-in tools that it may use; a call to any other is denied. Granting one
    that runs code, such as Bash, needs bubblewrap, unless `sandbox` is False.
    """
    session = active.require_session()
    tool_gate.decided_elsewhere = True
    if not (dataclasses.is_dataclass(options) and hasattr(options, "mcp_servers")):
        raise HarnessFault(
            f"confine_claude_agent got a {type(options).__name__}. Pass a ClaudeAgentOptions."
        )
    given: Any = options
    granted = _checked([grant] if isinstance(grant, str) else list(grant))
    origin = os.path.abspath(given.cwd or ".")
    added = [os.path.join(origin, folder) for folder in given.add_dirs]
    plugins = [plugin | {"path": os.path.join(origin, plugin["path"])} for plugin in given.plugins]
    folders = folders_of(session, given.cwd)
    view = folders.view([*added, *(plugin["path"] for plugin in plugins)])
    sdk = importlib.import_module("claude_agent_sdk")
    _check_subagents(given.agents or {}, granted)
    servers = served_by_mocks(sdk, session, _servers(given, origin), granted)
    gate = Gate(session, granted, view, frozenset(map(server_name, servers)))
    hooks = dict(given.hooks or {})
    hooks["PreToolUse"] = [sdk.HookMatcher(hooks=[gate.before_tool]), *hooks.get("PreToolUse", ())]
    changes = {
        "cwd": folders.work,
        "add_dirs": added,
        "plugins": plugins,
        "hooks": hooks,
        "mcp_servers": servers,
        "strict_mcp_config": True,
        "env": given.env | folders.variables() | code_action_env(given.env) | _quiet(),
    }
    # The CLI would look for these files from its new folder, and perhaps from within the sandbox.
    if given.settings and not given.settings.lstrip().startswith("{"):
        changes["settings"] = folders.copy_in(os.path.join(origin, given.settings))
    if isinstance(prompt := given.system_prompt, dict) and prompt.get("type") == "file":
        changes["system_prompt"] = prompt | {
            "path": folders.copy_in(os.path.join(origin, prompt["path"]))
        }
    if sandbox and (unbounded := sorted(filter(runs_code, granted))):
        changes["cli_path"] = jailed_program(sdk, given, view, stand_ins_folder(), unbounded[0])
    confined: Options = dataclasses.replace(given, **changes)
    return confined


def _checked(grant: list[str]) -> frozenset[str]:
    for tool in grant:
        if not isinstance(tool, str) or not tool.replace("-", "_").isidentifier():
            raise HarnessFault(
                f'{tool!r} cannot be granted. Give a tool\'s name alone, such as "Bash", and keep '
                "narrower rules in the agent's own allowed_tools."
            )
        if registry.is_mocked(tool):
            raise HarnessFault(
                f"{tool} is granted, so it would run for real, and it is also declared as a mock. "
                "Only MCP tools can be mocked: give it the mode real, or do not grant it."
            )
    # The CLI knows its subagent tool by both names.
    subagents = {"Agent", "Task"}
    return frozenset(grant).union(subagents if subagents.intersection(grant) else ())


def _check_subagents(agents: dict[str, Any], granted: frozenset[str]) -> None:
    """The CLI starts a server that a subagent defines, whatever `strict_mcp_config` says."""
    for name, agent in agents.items() if "Agent" in granted else ():
        defined = (entry for entry in agent.mcpServers or () if isinstance(entry, dict))
        for server in (server for entry in defined for server in entry):
            if server_name(server) not in granted:
                raise unrouted(f"The MCP server {server!r} of the subagent {name!r}")


def _servers(options: Any, origin: str) -> dict[str, Any]:
    """The option is a map, JSON text or a JSON file."""
    servers = options.mcp_servers
    if isinstance(servers, dict):
        return servers
    try:
        inline = str(servers).lstrip().startswith("{")
        text = servers if inline else Path(origin, servers).read_bytes()
        return dict(json.loads(text)["mcpServers"])
    except (OSError, ValueError, KeyError) as error:
        raise HarnessFault(f"mcp_servers cannot be read: {error!r}. Pass them as a dict.") from None


def _quiet() -> dict[str, str]:
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return quiet if registry.config.agent.tracing else quiet | {"CLAUDE_CODE_ENABLE_TELEMETRY": "0"}
