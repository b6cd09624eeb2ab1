"""MCP Apps, against a real server in this process, over stdio and on loopback."""

import asyncio
import contextlib
import socket
import sys
import threading

import pytest
import uvicorn
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

from plurai_observability.environments.host.inspect import check_app
from plurai_observability.util.errors import UsageError
from plural import MCPApp, Verifier
from tests.environments.playing import Opened, ending, fault, play, turn
from tests.support.benches import is_running, wait_until


def notebook():
    server, notes = FastMCP("notebook"), []

    @server.tool(annotations={"readOnlyHint": True})
    def count() -> dict:
        """Count the notes."""
        return {"notes": len(notes)}

    @server.tool(name="notes.add")
    async def add(text: str) -> None:
        if not text:
            raise ValueError("Write something.")
        notes.append(text)

    @server.tool
    def get(index: int) -> str:
        return notes[index]

    @server.tool
    def find(text: str) -> int:
        try:
            return {note: index for index, note in enumerate(notes)}[text]
        except KeyError as error:
            raise ToolError("No such note.") from error

    return server


@contextlib.contextmanager
def on_loopback(server, authorizations):
    app = server.http_app()

    async def watched(scope, receive, send):
        authorizations.append(dict(scope.get("headers", ())).get(b"authorization"))
        await app(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(watched, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=lambda: asyncio.run(web.serve([listener])), daemon=True)
        thread.start()
        wait_until(lambda: web.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            thread.join()


def test_a_fastmcp_objects_tools_are_actions():
    verifiers = [
        Verifier("reads", score=lambda trial: trial.query("count") == '{"notes":1}'),
        Verifier("writes", score=lambda trial: trial.query("notes.add", {"text": "x"})),
    ]
    with contextlib.closing(Opened(notebook(), verifiers=verifiers)) as episode:
        assert list(episode.tools) == ["count", "notes_add", "get", "find"]
        assert episode.tools["count"]["description"] == "Count the notes."
        assert episode.tools["get"]["parameters"]["required"] == ["index"]
        assert episode.see("notes_add", text="milk") == ""
        assert episode.see("get", index=0) == "milk"
        assert episode.see("notes_add", text="") == "Error: Write something."
        assert episode.see("find", text="tea") == "Error: No such note."
        assert episode.see("get", index="first").startswith("Error: ")
        assert episode.score("reads", "", "replied").passed
        assert "not read-only" in episode.score("writes", "", "replied").comment
        with pytest.raises(IndexError):
            episode.see("get", index=5)


def test_a_url_is_live_so_it_may_offer_only_read_only_actions():
    seen, token = [], "0123456789abcdef0123"
    with on_loopback(notebook(), seen) as url:
        with pytest.raises(UsageError, match=r"not read-only: notes\.add, get, find"):
            check_app(MCPApp(url))
        with pytest.raises(UsageError, match="Did you mean 'count'"):
            check_app(MCPApp(url, actions=["cuont"]))
        headers = {"Authorization": f"Bearer {token}"}
        app = MCPApp(url, actions=["count", "find"], read_only=["find"], headers=headers)
        check_app(app)
        with contextlib.closing(Opened(app)) as episode:
            assert list(episode.tools) == ["count", "find"]
            assert episode.see("count") == '{"notes":0}'
            assert episode.see("find", text="tea") == "Error: No such note."
    assert seen[-1] == f"Bearer {token}".encode() and app._secrets() == [token]
    with pytest.raises(UsageError, match="cannot list its actions"):
        check_app(MCPApp(url))


def test_a_server_without_a_name_has_the_same_one_in_every_trial():
    assert (MCPApp(FastMCP()).name, MCPApp(notebook()).name) == ("mcp_app", "notebook")


def test_a_command_that_does_not_exist_is_refused():
    with pytest.raises(UsageError, match="there is no such program"):
        check_app(MCPApp("no-such-mcp-server --stdio"))


# By hand, since importing an SDK would cost each trial's server a second or two.
STDIO_SERVER = """
import json, os, sys, time

calls = 0
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    if "id" not in request:
        continue
    if method == "initialize":
        info = {"name": "ticker", "version": "1"}
        agreed = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        answer = {"result": {"serverInfo": info, **agreed}}
    elif method == "tools/list":
        tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("tick", "hang", "crash")]
        answer = {"result": {"tools": tools}}
    elif method == "tools/call":
        if params["name"] == "hang":
            time.sleep(600)
        if params["name"] == "crash":
            os._exit(1)
        calls += 1
        text = f"{os.environ['WORD']} {calls} {os.getpid()}"
        answer = {"result": {"content": [{"type": "text", "text": text}]}}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def test_each_trial_gets_its_own_stdio_server_which_ends_with_it():
    source = f"""
    class Player(Harness):
        def run(self, task, agent, environment):
            environment.step("tick")
            return environment.step(task.id)

    ticker = MCPApp([{sys.executable!r}, "server.py"], env={{"WORD": "tock"}}, timeout_seconds=5)
    benchmark = Benchmark([task(name, apps=[ticker]) for name in ("hang", "crash", "tick")])
    agent = Agent(harness=Player())
    """
    run = play(source, files={"server.py": STDIO_SERVER})
    assert ending(run, "tick") == ("passed", "replied")
    assert turn(run, "tick")["reply"].startswith("tock 2 ")
    assert ending(run, "hang") == ending(run, "crash") == ("not_valid", "app_error")
    assert "timeout_seconds" in fault(run, "hang")["message"]
    assert "timeout_seconds" not in fault(run, "crash")["message"]
    firsts = [turn(run, task)["tool_calls"][0]["result"].split() for task in run.statuses]
    assert [count for _, count, _ in firsts] == ["1", "1", "1"]
    wait_until(lambda: not any(is_running(pid) for _, _, pid in firsts))
