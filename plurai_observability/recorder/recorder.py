"""`Recorder`, which traces an application's own conversations on the enabled platform."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, overload

from plurai_observability import watcher
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
from plurai_observability.bridge.sink.factory import create_observability_sink, require_sink
from plurai_observability.mocks import context
from plurai_observability.mocks.integration import follow_spans
from plurai_observability.recorder.background import BackgroundDelivery
from plurai_observability.recorder.conversation import Conversation, find_call_log, find_span_list
from plurai_observability.recorder.threads import follow_threads
from plurai_observability.recorder.tools import recorded
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.settings import Settings

Tool = TypeVar("Tool", bound=Callable[..., Any])


class Recorder:
    """Make one for the application, and use it from any thread, task or forked worker.

    A mistake in the settings raises `ValueError` here. After that, recording never raises and
    never waits on the network: problems go to the `plurai` logger. With no sink enabled it stores
    nothing. It also stands down inside `plurai run`, which records the trial itself.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        sink: ObservabilitySink[Any] | None = None,
        agent_version: str | None = None,
        redact: Iterable[str] = (),
    ) -> None:
        """`sink` takes the place of the enabled one, and is left open. `redact` holds patterns."""
        self._agent_version = agent_version
        self._delivery: BackgroundDelivery | None = None
        if context.bench_folder is not None:
            return
        settings = settings or Settings()
        redactor = Redactor(settings.secrets(), [redact] if isinstance(redact, str) else redact)
        if sink is None:
            sink, rebuild = create_observability_sink(settings), settings
        else:
            require_sink(sink)
            rebuild = None
        if isinstance(sink, NoOpSink):
            return
        self._delivery = BackgroundDelivery(sink, rebuild, settings.plurai, redactor)
        watcher.install(find_call_log)
        follow_spans(find_span_list)
        follow_threads()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def enabled(self) -> bool:
        return self._delivery is not None

    def conversation(
        self,
        name: str = "conversation",
        *,
        thread_id: object = None,
        user_id: object = None,
        tags: Iterable[str] = (),
    ) -> Conversation:
        """Begins a trace, which is sent when its `with` block ends. `thread_id` groups traces."""
        return Conversation(self._delivery, name, thread_id, user_id, tags, self._agent_version)

    @overload
    def tool(self, function: Tool, /) -> Tool: ...

    @overload
    def tool(self, /, *, name: str | None = None) -> Callable[[Tool], Tool]: ...

    def tool(self, function: Any = None, /, *, name: str | None = None) -> Any:
        """Decorates a function, so that each call within a conversation is recorded."""
        if function is None:
            return lambda function: recorded(function, name, enabled=self.enabled)
        return recorded(function, name, enabled=self.enabled)

    def flush(self, timeout: float = 30.0) -> bool:
        """Waits until the conversations that have ended are sent. False if some still wait."""
        return self._delivery is None or self._delivery.flush(timeout)

    def close(self, timeout: float = 30.0) -> None:
        """Sends what it can within `timeout`, and leaves the rest in the spool.

        It is called for you when the process exits.
        """
        if self._delivery:
            self._delivery.close(timeout)
