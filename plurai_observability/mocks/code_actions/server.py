"""Answers the stand-ins, from the process that holds the trial's mocks."""

import secrets
from typing import Any

from plurai_observability.mocks.errors import MockToolError, mock_result
from plurai_observability.mocks.handlers import MockCall, wrong_arguments
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.server import Server
from plurai_observability.mocks.service import MockService
from plurai_observability.mocks.session import HarnessFault, Session, active
from plurai_observability.mocks.waiting import BLOCKING, finish
from plurai_observability.records.config import ToolConfig
from plurai_observability.util.json import to_jsonable, to_text

_Body = dict[str, Any]
_STREAMS = ("stdout", "stderr")


def code_tools() -> dict[str, ToolConfig]:
    tools = registry.config.tools.items()
    return {name: tool for name, tool in tools if tool.code and tool.mode in ("mock", "model")}


class CodeActionServer(Server):
    """Each session has an address of its own, so a process that outlives its trial cannot write
    to the next trial's world."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), MockService())
        self._sessions: dict[str, Session | None] = {}

    def address_for(self, session: Session | None) -> str:
        key = secrets.token_hex(8)
        self._sessions[key] = session
        return f"{self.url}/{key}"

    def answer(self, operation: str, body: _Body) -> Any:
        session = self._sessions[operation] or active.require_session()
        active.in_context.set(session)
        if "refused" in body:
            return str(HarnessFault(body["refused"]))
        return _command(session, body) if "command" in body else _function(session, body)


def _function(session: Session, body: _Body) -> _Body:
    function = body["function"]
    tools = code_tools().items()
    tool = next((name for name, t in tools if t.code and t.code.python == function), None)
    if tool is None:
        fault = HarnessFault(
            f"The agent's code called {function}, which no mock covers. Add a tool with "
            f"code: {{python: {function}}} to plurai.config.yaml, and register its handler."
        )
        return {"error": str(fault)}
    names = _parameter_names(tool)
    names += [f"arg{index + 1}" for index in range(len(names), len(body["args"]))]
    given = dict(zip(names, body["args"], strict=False))
    call = MockCall(tool, given | body["kwargs"])
    if repeated := [f"second {name}" for name in body["kwargs"] if name in given]:
        call.mistake = wrong_arguments(tool, [], repeated)
    try:
        return {"value": _value(session, call)}
    except MockToolError as error:
        failure = {"error": error.message}
        return failure if registry.error_channel(tool) == "raises" else {"value": failure}


def _command(session: Session, body: _Body) -> _Body:
    tool = next(n for n, t in code_tools().items() if t.code and t.code.command == body["command"])
    # Like the real program, a stand-in leaves its input unread unless it has a use for it.
    if "stdin" in _parameter_names(tool) and "stdin" not in body:
        return {"wants_stdin": True}
    args = {"argv": body["argv"]} | ({"stdin": body["stdin"]} if body.get("stdin") else {})
    offered = {"argv": body["argv"], "stdin": "", "cwd": body["cwd"]}
    call = MockCall(tool, args, supplied=offered, real_parameters=frozenset(offered))
    try:
        value = _value(session, call)
    except MockToolError as error:
        return {"stdout": "", "stderr": _lines(error.message), "exit_code": 1}
    if not _is_outcome(value):
        return {"stdout": _lines(value), "stderr": "", "exit_code": 0}
    return {**value, **{name: _lines(value.get(name)) for name in _STREAMS}}


def _value(session: Session, call: MockCall) -> Any:
    call.mode = registry.config.tools[call.tool].mode
    return to_jsonable(mock_result(finish(session.call(call, BLOCKING)), "raises"))


def _parameter_names(tool: str) -> list[str]:
    handler, descriptor = registry.handlers.get(tool), registry.descriptor(tool)
    return list((handler and handler.described_args()) or (descriptor and descriptor.args) or ())


def _is_outcome(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("exit_code"), int):
        return False
    return value.keys() <= {"exit_code", *_STREAMS}


def _lines(value: Any) -> str:
    text = "" if value is None else to_text(value)
    return text if not text or text.endswith("\n") else f"{text}\n"
