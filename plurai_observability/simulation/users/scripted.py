"""The user who says what a script says."""

import asyncio
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from plurai_observability.mocks.world import same_value
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import Exchange, UserMove, UserTurn
from plurai_observability.simulation.files.contents import ScenarioSet
from plurai_observability.simulation.files.formats import Script, User
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.util.json import to_text
from plurai_observability.util.wording import brief


def script_for(user: User, trial: int) -> Script:
    scripts = user.get("scripts") or [user.get("script", [])]
    return scripts[(trial - 1) % len(scripts)]


async def next_scripted_move(
    owner: ScenarioSet, script: Script, history: Sequence[Exchange], max_turns: int | None
) -> UserMove:
    taken = sum(exchange.index > 0 for exchange in history)
    if taken >= len(script):
        return UserMove()
    if max_turns is not None and taken >= max_turns:
        return UserMove(cut_short=True)
    line = script[taken]
    if isinstance(line, str):
        plain = takewhile(lambda each: isinstance(each, str), script[taken + 1 : max_turns])
        return UserMove(turn=UserTurn(text=line), then=list(map(str, plain)))

    turn = UserTurn(
        text=line.get("text", ""),
        interrupt_choice=line.get("interrupt_choice"),
        channel_inputs=line.get("channel_inputs"),
    )
    offered = (history[-1].interrupt or {}).get("choices") if history else None
    if offered and turn.interrupt_choice is not None:
        if not (matches := matching_choices(turn.interrupt_choice, offered)):
            return _cannot_play(
                taken + 1,
                f"The script answers {brief(turn.interrupt_choice)}, but the agent offered "
                f"{brief(offered, 300)}. Give one of those as interrupt_choice.",
            )
        turn.interrupt_choice = matches[0]
    return await attach(owner, turn, line.get("files", ()), taken + 1)


async def attach(owner: ScenarioSet, turn: UserTurn, paths: Sequence[str], number: int) -> UserMove:
    for typed in paths:
        try:
            turn.files.append(await asyncio.to_thread(owner.attachments[typed].read))
        except FileMistake as mistake:
            return _cannot_play(number, f"{typed}: {mistake}")
    return UserMove(turn=turn)


def matching_choices(choice: Any, offered: Sequence[Any]) -> list[Any]:
    """The agent gets its own choice back verbatim, so an unquoted 2 also picks "2"."""
    exact = [option for option in offered if same_value(option, choice)]
    return exact or [option for option in offered if to_text(option) == to_text(choice)]


def _cannot_play(turn: int, message: str) -> UserMove:
    return UserMove(fault=FaultEvent(owner="simulator", message=message, turn=turn, at=time.time()))
