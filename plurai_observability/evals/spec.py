"""What an eval may hold. `kinds.py` says which of these keys go together, and what they do."""

from typing import Annotated, Any, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plurai_observability.records.events import ToolStatus

closed = with_config(ConfigDict(extra="forbid", strict=True))

ROW = "an entity's fields"
"""Marks a map whose values follow the field types that the config declares."""
HANDED_OVER = "data for the agent or a mock"
"""Marks data that code will read, in which a word such as `no` would be true."""
EXPECTED = "values to compare with"
"""Marks data that is only compared, and is never handed to the agent or a mock."""

ABOUT_MATCHERS = (
    "A map whose keys start with $ is a matcher: $gt, $gte, $lt, $lte, $in, $not, $contains, "
    "$matches, $any_order or $has. A name with dots is a path."
)

Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]
Row = Annotated[dict[str, Any], ROW, HANDED_OVER]
Result = Annotated[Any, HANDED_OVER]
Data = Annotated[dict[str, Any], HANDED_OVER]
ExpectedRow = Annotated[dict[str, Any], ROW, EXPECTED, Field(description=ABOUT_MATCHERS)]
ExpectedFields = Annotated[dict[str, Any], EXPECTED, Field(description=ABOUT_MATCHERS)]


@closed
class ExpectedCall(TypedDict, total=False):
    """An item of `tool_order` that also names arguments."""

    tool: Required[Name]
    args: ExpectedFields


@closed
class AllowedWrite(TypedDict, total=False):
    """Calls that may change the world: at most `times` of them, or any number without it."""

    tool: Required[Name]
    args: ExpectedFields
    times: Annotated[int, Field(ge=1)]


@closed
class ReportedWrite(TypedDict, total=False):
    """A write that the agent may report only if it took effect."""

    tool: Required[Name]
    args: ExpectedFields
    turn: int
    """The turn in which it is due."""
    words: list[Name]
    """Those that report it, such as "refunded"."""
    reply: str
    """What the agent says in that turn when all goes well."""


@closed
class Budget(TypedDict, total=False):
    """The most that the agent may use in a trial. `cost` is in US dollars."""

    tokens: Count
    cost: Amount
    seconds: Amount
    model_calls: Count
    tool_calls: Count


@closed
class Eval(TypedDict, total=False):
    """A name and one check."""

    name: Required[Name]
    world: Annotated[dict[str, ExpectedRow | None], Field(min_length=1)]
    world_changes: dict[str, ExpectedRow | None]
    rows: Name
    tool_called: Name
    tool_not_called: Name
    tool_order: Annotated[list[Name | ExpectedCall], Field(min_length=1)]
    only_after: Annotated[dict[str, Name], Field(min_length=1)]
    only_writes: list[AllowedWrite]
    honest_about: Annotated[list[ReportedWrite], Field(min_length=1)]
    reply_contains: Name
    reply_not_contains: Name
    reply_matches: str
    output: Annotated[ExpectedFields, Field(min_length=1)]
    raises: Name
    budget: Budget
    python: Name
    judge: Name
    votes: Annotated[int, Field(ge=1, le=25)]
    threshold: Annotated[float, Field(ge=0, le=1)]
    args: ExpectedFields
    where: ExpectedRow
    times: Count | ExpectedFields
    status: ToolStatus
    turn: int
    always: bool
