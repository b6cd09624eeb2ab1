"""What scenario sets and eval sets may hold. A checked file stays plain JSON data."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plurai_observability.evals.spec import Eval, Name, Row, closed

WorldFile = dict[str, Row]


@closed
class Turn(TypedDict, total=False):
    """A user turn that is more than text."""

    text: str
    files: list[Name]
    interrupt_choice: Any
    channel_inputs: dict[str, Any]


Script = list[str | Turn]


@closed
class User(TypedDict, total=False):
    """A script, several scripts, or a goal for a model to play."""

    script: Script
    scripts: Annotated[list[Script], Field(min_length=1)]
    goal: Name
    persona: str
    knows: Any
    files: list[Name]


@closed
class Inject(TypedDict, total=False):
    """A tool fault: an error, a delay in seconds or a replaced result."""

    tool: Required[Name]
    call: Annotated[int, Field(ge=1)]
    error: Name
    delay: Annotated[float, Field(ge=0, le=86_400)]
    result: Any
    when: Literal["before", "after"]


@closed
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


@closed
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


@closed
class SetFile(TypedDict, total=False):
    """Scenarios, with the world and the evals that they share."""

    world: str | WorldFile
    evals: list[Eval]
    scenarios: Required[Annotated[list[Scenario], Field(min_length=1)]]


EvalSetFile = Annotated[list[Eval], Field(min_length=1)]
