"""One trial's conversation with a service, and whose failure it is when that goes wrong."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from plurai_observability.harness.file_watch import service_files
from plurai_observability.harness.leftovers import WAIT_SECONDS
from plurai_observability.harness.lifetime import TrialLifetime
from plurai_observability.harness.model_calls import TrialCalls
from plurai_observability.harness.services.client import client_for
from plurai_observability.harness.services.exchange import Template, in_chat_form, read_reply
from plurai_observability.harness.services.mcp_server import address_of, connected
from plurai_observability.harness.services.model_gateway import ModelGateway, providers_in
from plurai_observability.harness.services.running import ServiceProcess, free_port
from plurai_observability.harness.services.schemas import mocked_tools
from plurai_observability.mocks import context
from plurai_observability.mocks.errors import AgentFault, ProviderFault, error_text
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, active
from plurai_observability.process.frames import ToolsHidden, WindingUp
from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.events import Message
from plurai_observability.records.messages import text_of
from plurai_observability.util.json import dumps, to_jsonable, to_text
from plurai_observability.util.wording import listed
from plurai_observability.watcher.calls import CallStopped, unwatched

if TYPE_CHECKING:
    import httpx2

# Whatever the turn, these say that the request went to the wrong place or was not allowed in.
_MISADDRESSED = (401, 403, 404, 405)
# With these, a service says that something which it depends on has failed.
_UNAVAILABLE = (429, 502, 503, 504, 529)
_NO_TRACING = {"OTEL_SDK_DISABLED": "true", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
_LONGEST_QUOTE = 4000


@dataclass(kw_only=True)
class ServiceSpec:
    """The arguments of `adapt_service`. It has a `url` or a `command`."""

    url: str | None
    command: list[str]
    path: str
    request: Template
    reply: str | None
    headers: Template
    env: dict[str, str]
    cwd: Path
    model_urls: dict[str, str]
    ready: str | None
    start_timeout: float


class ServiceConversation:
    def __init__(self, spec: ServiceSpec, trial: TrialLifetime) -> None:
        self._spec = spec
        self._trial = trial
        self._session = active.require_session()
        self._history: list[Message] = to_jsonable(self._session.resume_seed or [])
        self._has_answered = False
        self._process: ServiceProcess | None = None
        self._gateway: ModelGateway | None = None
        self._mocks = address_of(self._session)
        self.url = spec.url or self._start() + spec.path

    def turn(self, payload: Mapping[str, Any]) -> str:
        body, headers = self._request(payload)
        try:
            response = self._post(body, headers)
        finally:
            if self._gateway is None or not self._gateway.model_calls:
                visible = mocked_tools() if self._has_mocks() else []
                self._trial.channel.send(ToolsHidden(op="tools_hidden", visible=visible))
        content_type = response.headers.get("content-type", "")
        reply = read_reply(self._spec.reply, content_type, response.content)
        self._has_answered = True
        self._history.append({"role": "assistant", "content": reply})
        return reply

    def _start(self) -> str:
        """Starts this trial's copy, and returns its origin."""
        spec, cleanups = self._spec, self._trial.cleanups
        self._trial.channel.send(WindingUp(op="winding_up", seconds=spec.start_timeout))
        in_files = _dotenv_values(spec.cwd)
        providers = providers_in({**in_files, **os.environ, **spec.env}) | spec.model_urls
        gateway = ModelGateway(providers, self._has_mocks, self._check_tools)
        self._gateway = cleanups.enter_context(gateway)
        port = cleanups.enter_context(free_port())

        def filled(text: str) -> str:
            return text.replace("{port}", str(port)).replace("{mcp_url}", self._mocks.url)

        env = {**os.environ, **({} if registry.config.agent.tracing else _NO_TRACING)}
        env |= {"PORT": str(port), "HOST": "127.0.0.1", "PLURAI_MCP_URL": self._mocks.url}
        for name in ("NO_PROXY", "no_proxy"):
            others = env.get(name) or env.get(name.swapcase())
            env[name] = f"{others},127.0.0.1" if others else "127.0.0.1"
        env |= {name: filled(value) for name, value in spec.env.items()} | self._gateway.variables
        _report_secrets(secrets_in(in_files) | secrets_in(spec.env))
        self._trial.channel.send(service_files(spec.command, spec.cwd))
        self._process = ServiceProcess(list(map(filled, spec.command)), spec.cwd, env)
        cleanups.callback(self._process.stop)
        return self._process.wait_until_ready(port, spec.start_timeout, self._is_ready)

    def _is_ready(self, origin: str) -> bool:
        import httpx2

        if self._spec.ready is None:
            return True
        try:
            return client_for(origin).get(origin + self._spec.ready, timeout=2).is_success
        except httpx2.TransportError:
            return False

    def _has_mocks(self) -> bool:
        """A service in Python may reach them through `plurai.mock_service_url` instead."""
        return self._session in connected or context.is_served()

    def _check_tools(self, offered: list[dict[str, Any]]) -> None:
        """A tool with a mock's name and another description is the service's own."""
        if self._session not in connected or context.is_served():
            return
        served = {tool["name"]: tool["description"] for tool in self._mocks.list_tools()}
        for tool in (each for each in offered if each["name"] in served):
            if not _is_same_description(tool.get("description"), served[tool["name"]]):
                raise HarnessFault(
                    f"The service offers its model a tool {tool['name']!r} whose description is "
                    "not the mock's, so it was stopped before a tool of its own could run. Have it "
                    "take that tool from the MCP server in PLURAI_MCP_URL. If it does send the "
                    "calls there, give the mock the same description."
                )

    def _request(self, payload: Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
        spec, said = self._spec, payload.get("messages") or []
        names = spec.request.names | spec.headers.names
        if "messages" not in names and any(isinstance(each["content"], list) for each in said):
            raise HarnessFault('The user sent a file. To pass it on, put "{messages}" in request=.')
        if payload.get("channel_inputs") and "channel_inputs" not in names:
            raise HarnessFault('The turn has channel_inputs. Put "{channel_inputs}" in request=.')
        self._history += map(in_chat_form, said)
        values = {
            "message": "\n".join(map(text_of, said)),
            "messages": self._history,
            "thread_id": self._session.id,
            "mcp_url": self._mocks.url,
            "context": self._session.agent_context,
            "channel_inputs": payload.get("channel_inputs") or {},
        }
        headers = {name: to_text(value) for name, value in spec.headers.filled(values).items()}
        words = {name: value.rpartition(" ")[2] for name, value in headers.items()}
        _report_secrets(secrets_in({_as_variable(name): word for name, word in words.items()}))
        body = dumps(spec.request.filled(values))
        is_told = urlsplit(self._mocks.url).netloc in f"{body!r} {headers}"
        if spec.url and mocked_tools() and not (is_told or self._has_mocks()):
            raise HarnessFault(
                f"The bench mocks {listed(mocked_tools())}, but a service at a URL would run its "
                "real tools, so it was sent nothing. Give adapt_service a command, pass "
                "{mcp_url} in request= or headers=, or give each tool mode: real."
            )
        return body, headers

    def _post(self, body: bytes, given_headers: dict[str, str]) -> "httpx2.Response":
        """The service's successful answer. Anything else is raised as a fault with its owner."""
        import httpx2

        gateway = self._gateway
        calls_before = gateway.model_calls if gateway else 0
        headers = httpx2.Headers({"content-type": "application/json"}, encoding="utf-8")
        headers.update(httpx2.Headers(given_headers, encoding="utf-8"))
        outcome: httpx2.Response | Exception
        try:
            with unwatched():
                outcome = client_for(self.url).post(self.url, content=body, headers=headers)
        except httpx2.LocalProtocolError:
            raise HarnessFault("A value in headers= cannot be sent. Keep it to one line.") from None
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            outcome = error
        if gateway and gateway.open_requests:
            self._trial.channel.send(WindingUp(op="winding_up", seconds=WAIT_SECONDS))
            gateway.settle(WAIT_SECONDS)
        if gateway and gateway.has_stopped:
            raise CallStopped
        if isinstance(outcome, Exception):
            raise self._without_answer(outcome)
        if not outcome.is_success:
            raise self._failure(outcome, bool(gateway and gateway.model_calls > calls_before))
        return outcome

    def _without_answer(self, error: Exception) -> Exception:
        if self._process is None:
            # From outside, a crash cannot be told from a fault of the network.
            return HarnessFault(f"The service did not answer at its URL. {error_text(error)}")
        code = self._process.exit_code(1)
        what = "closed the connection" if code is None else f"exited with code {code}"
        return AgentFault(f"The service {what} before it had answered. {self._process.output()}")

    def _failure(self, response: "httpx2.Response", called_a_model: bool) -> Exception:
        """If the turn's last model call failed, the watcher's fault outweighs an AgentFault."""
        status, text = response.status_code, response.text.strip()
        # A text is never cut, since half a secret would not be recognised.
        quote = text if len(text) <= _LONGEST_QUOTE else f"({len(text):,} characters)"
        message = f"The service answered with status {status}: {quote}".removesuffix(": ")
        if called_a_model:
            return AgentFault(message)
        if (
            status in _MISADDRESSED
            or status < 400
            or (status < 500 and status not in _UNAVAILABLE and not self._has_answered)
        ):
            return HarnessFault(f"{message}\nCheck path=, headers= and request= of adapt_service.")
        if status in _UNAVAILABLE and not (self._gateway and self._gateway.model_calls):
            return ProviderFault(message)
        return AgentFault(message)


def _is_same_description(offered: object, served: object) -> bool:
    """A client may cut a description short or leave it out, or add a label before or after it."""
    theirs, ours = (" ".join(str(each or "").split()) for each in (offered, served))
    return ours in theirs or ours.startswith(theirs.rstrip(".…"))


def _dotenv_values(folder: Path) -> dict[str, str]:
    """What the service may load by itself. Our variables win over it, so we must follow it."""
    values: dict[str, str] = {}
    for file in filter(Path.is_file, (folder / ".env", folder / ".env.local")):
        import dotenv

        found = dotenv.dotenv_values(file, encoding="utf-8-sig")
        values |= {name: value for name, value in found.items() if value}
    return values


def _as_variable(header: str) -> str:
    return "API_KEY" if header.lower() == "authorization" else header.replace("-", "_").upper()


def _report_secrets(values: set[str]) -> None:
    if calls := TrialCalls.find():
        calls.report_secrets(values)
