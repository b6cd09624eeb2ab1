"""`plurai.adapt_service`, which makes an agent behind HTTP into a harness's `invoke_agent`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from plurai_observability.harness import lifetime
from plurai_observability.harness.services.conversation import ServiceConversation, ServiceSpec
from plurai_observability.harness.services.exchange import CHAT_PATH, CHAT_REQUEST, Template
from plurai_observability.mocks import context
from plurai_observability.mocks.registry import registry


class AdaptedService:
    """It is called as `invoke_agent`, and keeps one conversation for each trial."""

    def __init__(self, spec: ServiceSpec) -> None:
        self._spec = spec
        self._conversations: dict[lifetime.TrialLifetime, ServiceConversation] = {}
        if lifetime.current is None:
            # The time that a service takes to start is then no part of a turn.
            lifetime.before_first_turn.append(self._conversation)

    def __call__(self, payload: Mapping[str, Any], config: Any = None) -> str:
        return self._conversation().turn(payload)

    @property
    def url(self) -> str:
        """The scheme, host and port of this trial's copy, which is started if need be."""
        return "{}://{}".format(*urlsplit(self._conversation().url)[:2])

    def _conversation(self) -> ServiceConversation:
        if (trial := lifetime.current) is None:
            raise RuntimeError("A service runs only in a trial. Use it from a hook.")
        if trial not in self._conversations:
            self._conversations[trial] = ServiceConversation(self._spec, trial)
            trial.cleanups.callback(self._conversations.pop, trial)
        return self._conversations[trial]


def adapt_service(
    target: str | Sequence[str | os.PathLike[str]],
    *,
    path: str | None = None,
    request: Any = None,
    reply: str | None = None,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    model_urls: Mapping[str, str] | None = None,
    ready: str | None = None,
    start_timeout: float = 60,
) -> AdaptedService:
    """An `invoke_agent` for an agent that serves OpenAI's chat API, or a JSON API of its own.

    `target` is a command, of which each trial starts its own copy, or the URL of a running service.
    `request` is the body, with placeholders such as `{message}`, and `reply` is the dotted path of
    the reply in the answer. `model_urls` maps more variables to the providers that they stand for.
    `ready` is a path that answers with success once the service can be used.
    """
    is_chat = reply is None
    url, command = None, []
    if isinstance(target, str) and target.lower().startswith(("http://", "https://")):
        for_commands = {"env": env, "cwd": cwd, "model_urls": model_urls, "ready": ready}
        for name, given in for_commands.items():
            if given is not None:
                raise ValueError(f"adapt_service takes {name}= with a command, not with a URL.")
        url = _endpoint(target, path, is_chat)
    else:
        words = shlex.split(target, posix=os.name == "posix") if isinstance(target, str) else target
        if not (isinstance(words, list | tuple) and words):
            raise TypeError('adapt_service takes a URL, or a command such as ["node", "app.js"].')
        command = list(map(str, words))
    spec = ServiceSpec(
        url=url,
        command=command,
        path="/" + (path if path is not None else CHAT_PATH if is_chat else "").lstrip("/"),
        request=Template(CHAT_REQUEST if request is None else request),
        reply=reply,
        headers=Template(dict(headers or {})),
        env={name: str(value) for name, value in (env or {}).items()},
        cwd=(context.bench_folder or Path.cwd()) / (cwd or ""),
        model_urls=dict(model_urls or {}),
        ready=ready and "/" + ready.lstrip("/"),
        start_timeout=start_timeout,
    )
    if spec.request.names.isdisjoint({"message", "messages"}):
        raise ValueError('request= leaves out what the user says. Add "{message}" or "{messages}".')
    if "messages" in spec.request.names:
        registry.restores_history = True
    return AdaptedService(spec)


def _endpoint(url: str, path: str | None, is_chat: bool) -> str:
    """A chat API may be named by its base URL, as it is for OpenAI's SDKs."""
    parts = urlsplit(url)
    base = parts.path.rstrip("/")
    if path is None and is_chat and (not base or base.endswith("/v1")):
        path = CHAT_PATH.removeprefix("/v1") if base else CHAT_PATH
    return url if path is None else parts._replace(path=f"{base}/{path.lstrip('/')}").geturl()
