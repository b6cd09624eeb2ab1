"""`plurai.adapt`, which makes a framework's agent into a harness's `invoke_agent`."""

import base64
import inspect
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from plurai_observability.harness import event_loop
from plurai_observability.mocks.adapted import AdaptedConversation, AgentInput, Attachment
from plurai_observability.mocks.integration import Integration, built_in, in_use
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, Session, active
from plurai_observability.mocks.waiting import in_event_loop
from plurai_observability.records.messages import text_of
from plurai_observability.util.json import to_jsonable

# By the agent's identity. The agent is held too, so that no other can take its id.
_conversations: "WeakKeyDictionary[Session, dict[int, tuple[object, AdaptedConversation]]]"
_conversations = WeakKeyDictionary()


def adapt(agent: object, **keywords: Any) -> Callable[..., Any]:
    """An `invoke_agent` for a framework's agent, or for a function that builds one for each trial.

    It keeps the history, restores a `resume_seed`, and passes on files and answers to approvals.
    `keywords` go to the framework's run call, as do any that the result is called with. From async
    code, await the result's call.
    """
    if integration_of(agent) is None and not _is_factory(agent):
        raise TypeError(_unknown(agent))
    registry.restores_history = True

    async def turn(payload: Mapping[str, Any], config: Any, more: dict[str, Any]) -> Any:
        session = active.require_session()
        known = _conversations.setdefault(session, {})
        if id(agent) not in known:
            known[id(agent)] = agent, await _begin(agent, session)
        config = config or {"configurable": {"thread_id": session.id}}
        return await known[id(agent)][1].turn(_input(payload, config, keywords | more))

    def invoke_agent(payload: Mapping[str, Any], config: Any = None, **more: Any) -> Any:
        playing = turn(payload, config, more)
        return playing if in_event_loop() else event_loop.run(playing)

    return invoke_agent


def integration_of(agent: object) -> Integration | None:
    """The integration that can play this agent, which is known by its type and never called."""
    return next((each for each in in_use() if each.is_agent(agent)), None)


async def _begin(agent: Any, session: Session) -> AdaptedConversation:
    if integration_of(agent) is None:
        agent = agent()
        agent = await agent if inspect.isawaitable(agent) else agent
    if (integration := integration_of(agent)) is None:
        raise HarnessFault(_unknown(agent))
    return await integration.converse(agent, to_jsonable(session.resume_seed or []))


def _is_factory(agent: Any) -> bool:
    if not (inspect.isfunction(agent) or inspect.ismethod(agent)):
        return False
    parameters = inspect.signature(agent).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return all(each.default is not each.empty or each.kind in variadic for each in parameters)


def _unknown(agent: object) -> str:
    kind = type(agent)
    return (
        f"plurai.adapt was given a {kind.__module__}.{kind.__qualname__}. Give it an agent of "
        f"{built_in().ADAPTED_FRAMEWORKS}, or a function with no parameters that builds one. For "
        "any other agent, write invoke_agent yourself."
    )


def _input(payload: Mapping[str, Any], config: Any, keywords: dict[str, Any]) -> AgentInput:
    given = AgentInput(payload=payload, config=config, keywords=keywords)
    messages = payload.get("messages") or ()
    given.text = "\n".join(map(text_of, messages))
    for message in messages:
        for part in message["content"] if isinstance(message["content"], list) else ():
            if part["type"] == "file":
                head, _, data = part["file"]["file_data"].partition(";base64,")
                name, content_type = part["file"]["filename"], head.removeprefix("data:")
                given.files.append(Attachment(name, content_type, base64.b64decode(data)))
    return given
