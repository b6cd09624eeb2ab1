"""What an eval may hold, and the kinds of check that there are."""

from typing import Annotated, Any, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plurai_observability.records.events import ToolStatus

closed = with_config(ConfigDict(extra="forbid", strict=True))


ROW = "an entity's fields"


Row = Annotated[dict[str, Any], ROW]


Name = Annotated[str, Field(min_length=1)]


Count = Annotated[int, Field(ge=0)]


@closed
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
