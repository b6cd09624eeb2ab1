"""The hook that sees each tool call first, whatever the agent's permission mode."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.integrations.claude_agent_sdk.folders import View
from plurai_observability.mocks.session import HarnessFault, Session
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.json import to_jsonable

_READERS = ("Read",)
_SEARCHERS = ("Glob", "Grep")
_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
# The CLI's own means of loading a tool's schema and of returning `output_format`.
_ALWAYS_GRANTED = ("ToolSearch", "StructuredOutput")
_WITHOUT_FILES = (
    *("WebFetch", "WebSearch", "Agent", "Task", "Skill", "AskUserQuestion", "TodoWrite"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"),
    *_ALWAYS_GRANTED,
)
_LEAVES_ITS_FOLDER = re.compile(r"\.\.|(^|[{,])\s*[/~]")


def runs_code(tool: str) -> bool:
    """Whether its arguments cannot show what it reads. An unknown tool counts as such."""
    known = (*_READERS, *_SEARCHERS, *_WRITERS, *_WITHOUT_FILES)
    return tool not in known and not tool.startswith("mcp__")


def unrouted(server: str) -> HarnessFault:
    return HarnessFault(
        f"{server} is not among the options' mcp_servers, so no mock can answer for it. Move it "
        'there, or add "mcp__<server>" to grant to use the real one.'
    )


@dataclass
class Gate:
    session: Session
    granted: frozenset[str]
    view: View
    servers: frozenset[str]
    """Those that the mocks serve, named as in `granted`."""

    async def before_tool(self, call: dict[str, Any], call_id: str | None, _: Any) -> Any:
        """Says nothing of a call that it lets by, so the agent's own rules still apply."""
        tool, args = call["tool_name"], call["tool_input"]
        try:
            reason = self._objection(tool, args, call.get("cwd") or self.view.work)
        except Exception as error:
            # The CLI would take a hook's failure for consent.
            reason = f"Its path cannot be checked: {error}."
        if reason is None:
            return {}
        now = time.time()
        denial = ToolEvent(
            turn=self.session.turn,
            tool=tool,
            args=to_jsonable(args),
            call_id=call_id or "",
            result={"error": "denied", "reason": to_jsonable(reason)},
            status="denied",
            refusal={"by": "harness", "reason": to_jsonable(reason)},
            started_at=now,
            ended_at=now,
        )
        self.session.record(denial)
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    def _objection(self, tool: str, args: dict[str, Any], cwd: str | Path) -> str | None:
        if tool.startswith("mcp__"):
            if any(tool.startswith(f"{server}__") for server in self.servers | self.granted):
                return None
            return str(unrouted(f"The server of {tool}"))
        if tool in _ALWAYS_GRANTED:
            return None
        if tool not in self.granted:
            return f"{tool} is not granted in this trial."
        if tool not in (*_READERS, *_SEARCHERS, *_WRITERS):
            return None
        named = args.get("file_path") or args.get("notebook_path") or args.get("path") or "."
        path, view = Path(cwd, os.path.expanduser(named.strip())).resolve(), self.view
        if tool in _WRITERS:
            # Settings there could name a hook, which is a command.
            allowed = path.is_relative_to(view.work) and not path.is_relative_to(
                view.work / ".claude"
            )
        elif tool == "Glob":
            allowed = self._may_list(path, args.get("pattern", ""))
        else:
            allowed = view.may_search(path) if tool in _SEARCHERS else view.may_read(path)
        return None if allowed else f"{tool} may not reach that path. Work within {view.work}."

    def _may_list(self, folder: Path, pattern: str) -> bool:
        """A pattern may bring a folder of its own, before its first wildcard."""
        fixed = re.split(r"[*?\[{]", pattern)[0]
        start = fixed[: fixed.rfind("/") + 1]
        folder = (folder / os.path.expanduser(start)).resolve()
        return self.view.may_search(folder) and not _LEAVES_ITS_FOLDER.search(pattern[len(start) :])
