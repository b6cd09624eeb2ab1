"""What scenario sets and eval sets may hold. A checked file stays plain JSON data."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plurai_observability.evals.faults import Inject
from plurai_observability.evals.spec import Data, Eval, ExpectedFields, Name, Result, Row, closed

SCRIPT = "a user's turns"
"""Marks a list in which a comma may have split one sentence into two turns."""

WorldFile = dict[str, Row]
Case = dict[str, str | Any]
"""A row of `cases`. Naming `str` keeps an unquoted cell as it was typed."""


@closed
class ScriptTurn(TypedDict, total=False):
    """A user turn that is more than text."""

    text: str
    files: list[Name]
    interrupt_choice: Any
    channel_inputs: Data


Script = Annotated[list[str | ScriptTurn], SCRIPT]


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
class MockAnswer(TypedDict, total=False):
    """A recorded result, or error, for a mocked tool that has no handler."""

    tool: Required[Name]
    args: ExpectedFields
    result: Result
    error: str


@with_config(ConfigDict(extra="allow", strict=True))
class SeedMessage(TypedDict, total=False):
    """An OpenAI chat message. Providers add keys of their own, which are kept."""

    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: str | list[Any] | None
    tool_calls: list[dict[str, Any]] | None
    tool_call_id: str | None


@closed
class Source(TypedDict):
    """The row of a platform's dataset that a scenario was pulled from."""

    dataset: Name
    row: Name


@closed
class Review(TypedDict, total=False):
    """What was said on a platform of the trace that a scenario came from. No eval reads it."""

    name: Required[Name]
    score: float
    label: str
    comment: str


@closed
class Scenario(TypedDict, total=False):
    """A starting world, a user (or a pipeline's inputs) and evals."""

    id: Required[Name]
    tags: list[Name]
    cases: str | list[Case]
    user: User
    max_turns: Annotated[int, Field(ge=1)]
    inputs: Data
    agent_context: Data
    world: dict[str, Row | None]
    inject: list[Inject]
    mock_answers: list[MockAnswer]
    now: str
    resume_seed: list[SeedMessage]
    evals: list[Eval]
    source: Source
    reviews: list[Review]


@closed
class SetFile(TypedDict, total=False):
    """Scenarios, with the world and the evals that they share."""

    world: str | WorldFile
    evals: list[Eval]
    scenarios: Required[Annotated[list[Scenario], Field(min_length=1)]]


EvalSetFile = Annotated[list[Eval], Field(min_length=1)]
