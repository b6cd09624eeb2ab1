"""The user who says what a script says."""

import asyncio
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from plurai_observability.mocks.world import same_value
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import Exchange, UserMove, UserTurn
from plurai_observability.simulation.files.contents import ScenarioSet
from plurai_observability.simulation.files.formats import Script, User
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.util.json import to_text
from plurai_observability.util.matchers import folded
from plurai_observability.util.wording import brief


def script_for(user: User, trial: int) -> Script:
    scripts = user.get("scripts") or [user.get("script", [])]
    return scripts[(trial - 1) % len(scripts)]


async def next_scripted_move(
    scenario_set: ScenarioSet, script: Script, history: Sequence[Exchange], max_turns: int | None
) -> UserMove:
    taken = sum(exchange.index > 0 for exchange in history)
    if taken >= len(script):
        return UserMove()
    if max_turns is not None and taken >= max_turns:
        return UserMove(cut_short=True)
    line = script[taken]
    interrupt = history[-1].interrupt if history else None
    offered = (interrupt or {}).get("choices") or []
    if isinstance(line, str):
        turn = UserTurn(text=line, interrupt_choice=choice_named_by(line, offered))
        plain = takewhile(lambda each: isinstance(each, str), script[taken + 1 : max_turns])
        return UserMove(turn=turn, then=list(map(str, plain)))

    turn = UserTurn(text=line.get("text", ""), channel_inputs=line.get("channel_inputs"))
    if (choice := line.get("interrupt_choice")) is None:
        turn.interrupt_choice = choice_named_by(turn.text, offered)
    elif interrupt is None:
        # An agent is promised this key only in answer to its own interrupt.
        turn.text = turn.text or to_text(choice)
    elif not offered:
        turn.interrupt_choice = choice
    elif (picked := choice_named_by(choice, offered)) is not None:
        turn.interrupt_choice = picked
    else:
        return _cannot_play(
            taken + 1,
            f"The script answers {brief(choice)}, but the agent offered "
            f"{brief(offered, 300)}. Give one of those as interrupt_choice.",
        )
    return await attach(scenario_set, turn, line.get("files", ()), taken + 1)


async def attach(
    scenario_set: ScenarioSet, turn: UserTurn, paths: Sequence[str], number: int
) -> UserMove:
    for typed in paths:
        try:
            turn.files.append(await asyncio.to_thread(scenario_set.attachments[typed].read))
        except FileMistake as mistake:
            return _cannot_play(number, f"{typed}: {mistake}")
    return UserMove(turn=turn)


def choice_named_by(answer: Any, offered: Sequence[Any]) -> Any:
    """The agent's own choice, verbatim, or None. So 2 picks "2", and "yes." picks "Yes"."""

    def words(value: Any) -> str:
        return folded(to_text(value)).strip(" .!")

    ways: list[Callable[[Any], bool]] = [
        lambda option: same_value(option, answer),
        lambda option: to_text(option) == to_text(answer),
        lambda option: bool(words(answer)) and words(option) == words(answer),
    ]
    return next((option for fits in ways for option in offered if fits(option)), None)


def _cannot_play(turn: int, message: str) -> UserMove:
    return UserMove(fault=FaultEvent(owner="simulator", message=message, turn=turn, at=time.time()))
