"""The process in which a worker plays one run's trials.

A worker outlives runs, so the user's evals, working folder and children stay out of it. Requests
and answers are JSON lines. When the worker dies, the requests end and this process cleans up.
"""

import asyncio
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from plurai_observability.api.players import open_player
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import Frame
from plurai_observability.records.events import Event
from plurai_observability.records.trials import TrialStart
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import Player, files_of
from plurai_observability.runner.scheduler import allow_descriptors
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.simulation.recordings import Recordings
from plurai_observability.util.errors import UsageError


async def _serve(channel: Channel, folder: Path, options: dict[str, Any]) -> None:
    given = RunOptions(**options)
    given.path = Path(options["path"])
    recordings = None
    if given.exploring:
        given.cache_home = folder / ".recorded"
        recordings = Recordings.of_bench(given.cache_home, "auto")
    # The driver has shown the same notes already.
    async with open_player(given, Settings(), lambda note: None) as player:
        channel.send({"number": 0})
        playing: set[asyncio.Task[None]] = set()
        while request := await asyncio.to_thread(channel.receive):
            at_once = len(playing) + 1
            task = asyncio.create_task(_play(player, recordings, request, channel, at_once))
            playing.add(task)
            task.add_done_callback(playing.discard)
        for task in playing:
            task.cancel()
        await asyncio.gather(*playing, return_exceptions=True)


async def _play(
    player: Player, recordings: Recordings | None, request: Frame, channel: Channel, at_once: int
) -> None:
    start = TrialStart(**request["start"] | {"started_at": time.time()})
    events: list[Event] = []
    answer: Frame
    try:
        allow_descriptors(at_once)
        if recordings:
            for name, text in request["recorded"].items():
                recordings.write(name, text)
        outcome = await player.play(start, events.append)
        answer = {"events": events, "result": outcome.result, "printed": outcome.printed}
    except Exception as error:
        answer = {"error": _explain(error)}
    # This machine's credentials are unknown to the driver.
    redacted = await player.redactor.off_loop(
        lambda: {key: player.redactor.copy(value) for key, value in answer.items()}
    )
    redacted["files"] = files.digests if (files := files_of(player)) else {}
    redacted["recorded"] = recordings.texts_for(start) if recordings else {}
    channel.send({"number": request["number"], "started_at": start.started_at, **redacted})


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, UsageError | BackendError) else repr(error)


def main(folder: str, options: str) -> None:
    channel = Channel.from_standard_streams()
    try:
        asyncio.run(_serve(channel, Path(folder), json.loads(options)))
    except Exception as error:
        channel.send({"number": 0, "error": _explain(error).replace(folder + os.sep, "")})
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
