"""What the runner asks of a backend."""

from collections.abc import Sequence
from typing import Protocol

from plurai_observability.records.events import TurnEvent
from plurai_observability.records.scenarios import (
    Catalog,
    Exchange,
    Played,
    Rows,
    ScenarioSetup,
    Scoring,
    Selection,
    ToolPlay,
    ToolRequest,
    TrialKey,
    UserMove,
)


class BackendError(RuntimeError):
    """The backend could not be reached or failed. The trial stays unplayed, for `--resume`."""


class Backend(Protocol):
    """Keeps no conversation: each request carries its history, so a repeat advances nothing.

    A set, scenario or eval set that does not exist raises `UsageError`.
    Callers do not change what they are given.
    """

    async def catalog(self, selection: Selection) -> Catalog:
        """Refuses a selection that matches nothing, or that it could not play or score."""

    async def shared_world(self, set_id: str) -> Rows: ...

    async def setup(self, key: TrialKey) -> ScenarioSetup: ...

    async def next_turn(
        self, key: TrialKey, history: Sequence[Exchange], max_turns: int | None
    ) -> UserMove:
        """`max_turns` counts user turns, unless the scenario has a limit of its own.

        With neither, a script is played to its end, and a goal for five turns.
        """

    async def play_tool(self, key: TrialKey, request: ToolRequest) -> ToolPlay: ...

    async def score(self, key: TrialKey, played: Played) -> Scoring: ...


def exchange_of(turn: TurnEvent) -> Exchange:
    return Exchange(
        index=turn.index,
        user=turn.user,
        reply=turn.reply,
        interrupt=turn.interrupt,
        files=[file["name"] for file in turn.files],
        choice=turn.interrupt_choice,
    )
