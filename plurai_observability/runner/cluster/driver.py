"""A Player whose trials are Dask tasks."""

import asyncio
import contextlib
import copy
import importlib.metadata
import os
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any

from plurai_observability.backend.protocol import BackendError
from plurai_observability.harness.channel import Frame
from plurai_observability.records.errors import UsageError, missing_extra
from plurai_observability.records.events import Event, event_from_json
from plurai_observability.records.trials import TrialResult, TrialStart
from plurai_observability.records.version import __version__
from plurai_observability.runner.cluster import worker
from plurai_observability.runner.cluster.bundle import pack
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.players import Outcome, Player

_CONNECT_SECONDS = 5
_RELEASE_SECONDS = 15
_DISTRIBUTION = "plurai-observability"


class ClusterPlayer:
    """A trial's events are recorded when it has ended, so a lost worker leaves no half trial."""

    def __init__(self, local: Player, client: Any, job: Any, threads: int) -> None:
        self.source, self.items, self.redactor = local.source, local.items, local.redactor
        self.fingerprint, self.used_files = local.fingerprint, local.used_files
        self.threads = threads
        self._client = client
        self._job = job

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> Outcome:
        task = self._client.submit(worker.play, self._job, start, pure=False, retries=2)
        answer = await _answer(task)
        events = [event_from_json(event) for event in answer["events"]]
        for event in events:
            on_event(event)
        result = TrialResult.from_json(answer["result"])
        return Outcome(result, answer["printed"], answer["started_at"])


@contextlib.asynccontextmanager
async def open_cluster(
    local: Player, options: RunOptions, on_note: Callable[[str], None]
) -> AsyncIterator[ClusterPlayer]:
    """Raises UsageError unless every present worker can play what `local` can."""
    if options.cache == "record":
        raise UsageError(
            "--cache record would leave its answers on the workers. Record without --dask; "
            "--cache replay then works with it."
        )
    job = worker.Job(
        id=os.urandom(8).hex(),
        bundle=pack(local.source, local.used_files()),
        options=options.given() | {"max_cost": options.max_cost},
    )
    client = await _connect(str(options.dask))
    try:
        if not await client.nthreads():
            on_note(f"The Dask scheduler at {options.dask} has no worker yet. Waiting for one.")
            await client.wait_for_workers(1)
        await _require_same_version(client)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            # A task, not scattered data: the scheduler can make it again after losing a worker.
            shipped = client.submit(copy.copy, job, key=f"bench-{job.id}")
        threads = await client.nthreads()
        await asyncio.gather(*(_prepare(client, shipped, address) for address in threads))
        yield ClusterPlayer(local, client, shipped, sum(threads.values()))
    finally:
        with contextlib.suppress(Exception):
            releasing = client.run(worker.release, job.id, on_error="ignore")
            await asyncio.wait_for(releasing, _RELEASE_SECONDS)
        await client.close()


async def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--dask", "dask") from None
    connect: Any = Client
    try:
        return await connect(
            address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS
        )
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address}: {error}. Give the address that "
            "'dask scheduler' prints, such as tcp://10.0.0.5:8786."
        ) from None


async def _require_same_version(client: Any) -> None:
    """The scheduler too reads the tasks. The question itself needs nothing of ours."""
    found = await client.run(importlib.metadata.version, _DISTRIBUTION, on_error="return")
    versions = {f"worker {address}": version for address, version in found.items()}
    versions["scheduler"] = None
    with contextlib.suppress(ImportError):
        asking = client.run_on_scheduler(importlib.metadata.version, _DISTRIBUTION)
        versions["scheduler"] = await asking
    for machine, version in versions.items():
        if version != __version__:
            has = f"version {version}" if isinstance(version, str) else "no copy"
            raise UsageError(
                f"The Dask {machine} has {has} of {_DISTRIBUTION}. Install {__version__} there."
            )


async def _prepare(client: Any, job: Any, address: str) -> None:
    placed = {"workers": [address], "allow_other_workers": True}
    answer = await _result(client.submit(worker.prepare, job, pure=False, retries=2, **placed))
    if "error" in answer:
        raise UsageError(
            f"The Dask worker {address} cannot play this. It gets your files, but needs the "
            f"agent's packages and keys in its own environment.\n{answer['error']}"
        )


async def _answer(task: Any) -> Frame:
    answer = await _result(task)
    if "error" in answer:
        raise BackendError(f"A Dask worker cannot go on: {answer['error']}")
    return answer


async def _result(task: Any) -> Frame:
    from distributed.client import FutureCancelledError

    try:
        answer: Frame = await task
    except (Exception, FutureCancelledError) as error:
        raise BackendError(f"The Dask cluster lost a trial: {error}") from error
    finally:
        task.release()
    return answer
