"""Has the runner's model answer a call of a tool whose mode is `model`."""

import threading

from plurai_observability.mocks.errors import Response, failure, success
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.model_tools import check_writes, rows_to_show
from plurai_observability.mocks.session import HarnessFault, Session
from plurai_observability.mocks.world import WorldWriteError
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import PlayTool
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.scenarios import ToolRequest
from plurai_observability.util.json import to_jsonable

# One call at a time, so that each is answered from the world that the last one left.
_playing = threading.Lock()


def play_tool(channel: Channel, session: Session, call: MockCall) -> Response:
    """Blocks until the answer comes. Raises HarnessFault."""
    descriptor = session.registry.descriptor(call.tool)
    if descriptor is None:
        raise HarnessFault(f"The tool {call.tool} has the mode model and no descriptor. Add one.")
    args = to_jsonable(call.args)
    with _playing:
        rows, left_out = rows_to_show(session.world.entities, descriptor, args)
        request = ToolRequest(
            tool=call.tool,
            args=args,
            descriptor=to_jsonable(descriptor),
            rows=rows,
            rows_left_out=left_out,
        )
        answer = channel.ask(PlayTool(op="play_tool", request=request))
        if answer is None:
            raise HarnessFault(f"No runner is there to play the tool {call.tool}.")
        play = answer["play"]
        if play["fault"]:
            session.report(fault := FaultEvent(**play["fault"]))
            return failure(fault.message, "refused")
        try:
            # Again, against the whole world: a record that looks new may only have been unseen.
            check_writes(play["writes"], descriptor.writes_to, session.world.get_entity)
            if unseen := [
                k for k in play["writes"] if k not in rows and session.world.get_entity(k)
            ]:
                raise WorldWriteError(f"it writes over {unseen[0]!r}, which it was not shown")
        except WorldWriteError as error:
            raise HarnessFault(f"The model's answer for {call.tool} is refused: {error}.") from None
        session.write(play["writes"])
    return failure(play["error"]) if play["error"] else success(play["result"])
