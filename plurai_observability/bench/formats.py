"""What scenario sets and eval sets may hold. A checked file stays plain JSON data."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plurai_observability.records.events import ToolStatus

_closed = with_config(ConfigDict(extra="forbid", strict=True))

ROW = "an entity's fields"
Row = Annotated[dict[str, Any], ROW]
WorldFile = dict[str, Row]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]


@_closed
class Eval(TypedDict, total=False):
    """A name and one check."""

    name: Required[Name]
    world: Annotated[dict[str, Row | None], Field(min_length=1)]
    world_changes: dict[str, Row | None]
    tool_called: Name
    tool_not_called: Name
    tool_order: Annotated[list[Name], Field(min_length=1)]
    reply_contains: Name
    reply_not_contains: Name
    reply_matches: str
    output: Annotated[dict[str, Any], Field(min_length=1)]
    python: Name
    judge: Name
    votes: Annotated[int, Field(ge=1, le=25)]
    args: dict[str, Any]
    times: Count
    status: ToolStatus
    turn: Count


CHECKS: dict[str, tuple[str, ...]] = {
    "world": (),
    "world_changes": (),
    "tool_called": ("args", "status", "turn", "times"),
    "tool_not_called": ("args", "status", "turn"),
    "tool_order": (),
    "reply_contains": (),
    "reply_not_contains": (),
    "reply_matches": (),
    "output": (),
    "python": ("args",),
    "judge": ("votes",),
}
"""Each kind of check, with the keys that may go beside it."""


def check_of(spec: Eval) -> str:
    return next(key for key in spec if key in CHECKS)


@_closed
class Turn(TypedDict, total=False):
    """A user turn that is more than text."""

    text: str
    files: list[Name]
    interrupt_choice: Any
    channel_inputs: dict[str, Any]


Script = list[str | Turn]


@_closed
class User(TypedDict, total=False):
    """A script, several scripts, or a goal for a model to play."""

    script: Script
    scripts: Annotated[list[Script], Field(min_length=1)]
    goal: Name
    persona: str
    knows: Any
    files: list[Name]


@_closed
class Inject(TypedDict, total=False):
    """A tool fault: an error, a delay in seconds or a replaced result."""

    tool: Required[Name]
    call: Annotated[int, Field(ge=1)]
    error: Name
    delay: Annotated[float, Field(ge=0, le=86_400)]
    result: Any
    when: Literal["before", "after"]


@_closed
class MockAnswer(TypedDict, total=False):
    """A recorded result, or error, for a mocked tool that has no handler."""

    tool: Required[Name]
    args: dict[str, Any]
    result: Any
    error: str


@with_config(ConfigDict(extra="allow", strict=True))
class SeedMessage(TypedDict, total=False):
    """An OpenAI chat message. Providers add keys of their own, which are kept."""

    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: str | list[Any] | None
    tool_calls: list[dict[str, Any]] | None
    tool_call_id: str | None


@_closed
class Scenario(TypedDict, total=False):
    """A starting world, a user (or a pipeline's inputs) and evals."""

    id: Required[Name]
    tags: list[Name]
    user: User
    inputs: dict[str, Any]
    agent_context: dict[str, Any]
    world: dict[str, Row | None]
    inject: list[Inject]
    mock_answers: list[MockAnswer]
    now: str
    resume_seed: list[SeedMessage]
    evals: list[Eval]


@_closed
class SetFile(TypedDict, total=False):
    """Scenarios, with the world and the evals that they share."""

    world: str | WorldFile
    evals: list[Eval]
    scenarios: Required[Annotated[list[Scenario], Field(min_length=1)]]


EvalSetFile = Annotated[list[Eval], Field(min_length=1)]
