"""A Player whose trials are Dask tasks."""

import asyncio
import contextlib
import copy
import importlib.metadata
import logging
import os
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any

from plurai_observability.api.dask import worker
from plurai_observability.api.dask.bundle import pack
from plurai_observability.process.frames import Frame
from plurai_observability.records.events import Event, events_from_json
from plurai_observability.records.trials import TrialResult, TrialStart
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.player import PlayedAttempt, Player, files_of
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.simulation.recordings import Recordings
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.version import __version__

_CONNECT_SECONDS = 5
_RELEASE_SECONDS = 15
_WORKER_POLL_SECONDS = 2
_DISTRIBUTION = "plurai-observability"


class ClusterPlayer:
    """A trial's events are recorded when it has ended, so a lost worker leaves no half trial."""

    def __init__(
        self, local: Player, recordings: Recordings | None, client: Any, job: Any, threads: int
    ) -> None:
        """Any worker may play a variant, so `recordings` go out with a trial and come back."""
        self._recordings = recordings
        self.source, self.items, self.redactor = local.source, local.items, local.redactor
        self.fingerprint, self.used_files = local.fingerprint, local.used_files
        self.kind, self.limits = local.kind, local.limits
        self.agent_files = files_of(local)
        self.threads = threads
        self._client = client
        self._job = job

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        recorded = self._recordings.texts_for(start) if self._recordings else {}
        answer = await _run_task(self._client, worker.play, self._job, start, recorded)
        if "error" in answer:
            raise BackendError(f"A Dask worker cannot go on: {answer['error']}")
        if self.agent_files:
            self.agent_files.add(answer["files"])
        if self._recordings:
            for name in answer["recorded"].keys() - recorded.keys():
                self._recordings.write(os.path.basename(name), answer["recorded"][name])
        events = events_from_json(answer["events"])
        for event in events:
            on_event(event)
        result = TrialResult.from_json(answer["result"])
        return PlayedAttempt(result, answer["printed"], answer["started_at"])


@contextlib.asynccontextmanager
async def open_cluster(
    local: Player, options: RunOptions, on_note: Callable[[str], None]
) -> AsyncIterator[ClusterPlayer]:
    """Raises UsageError unless every present worker can play what `local` can."""
    home = options.cache_home
    if options.cache in ("record", "auto") and home is None:
        raise UsageError(
            f"--cache {options.cache} would leave its answers on the workers. Record without "
            "--dask; --cache replay then works with it."
        )
    job = worker.Job(
        id=os.urandom(8).hex(),
        bundle=pack(local.source, local.used_files()),
        options=options.given() | {"kind": local.kind},
    )
    client = await _connect(str(options.dask))
    no_worker = f"The Dask scheduler at {options.dask} has no worker. Waiting for one."
    watching = asyncio.create_task(_watch_workers(client, lambda: on_note(no_worker)))
    try:
        recordings = Recordings.of_bench(home, "auto") if home else None
        yield ClusterPlayer(local, recordings, client, *await _send_job(client, job))
    finally:
        watching.cancel()
        await asyncio.wait([watching])
        await _leave(client, job)


async def _leave(client: Any, job: worker.Job) -> None:
    """With the scheduler gone, Dask raises and logs here, which would hide why the run stopped."""
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        with contextlib.suppress(Exception):
            if client.status == "running":
                releasing = client.run(worker.release, job.id, on_error="ignore")
                await asyncio.wait_for(releasing, _RELEASE_SECONDS)
        with contextlib.suppress(Exception):
            await client.close()
    finally:
        log.disabled = was_disabled


async def _watch_workers(client: Any, on_none_left: Callable[[], None]) -> None:
    """Warns when no worker is left, since Dask would hold the tasks silently."""
    had_workers = True
    with contextlib.suppress(Exception):
        while True:
            has_workers = bool(await client.nthreads())
            if had_workers and not has_workers:
                on_none_left()
            had_workers = has_workers
            await asyncio.sleep(_WORKER_POLL_SECONDS)


async def _send_job(client: Any, job: worker.Job) -> tuple[Any, int]:
    """The job as tasks refer to it, and the number of threads that are ready to play it."""
    try:
        while not (threads := await client.nthreads()):
            await asyncio.sleep(_WORKER_POLL_SECONDS)
        await _require_same_version(client)
    except UsageError:
        raise
    except Exception as error:
        raise _cluster_lost(error) from error
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # A task, not scattered data: the scheduler can make it again after losing a worker.
        sent = client.submit(copy.copy, job, key=f"bench-{job.id}")
    await asyncio.gather(*(_prepare(client, sent, address) for address in threads))
    return sent, sum(threads.values())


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
    """The scheduler unpickles tasks too, so its version must match as well."""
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
    answer = await _run_task(
        client, worker.prepare, job, workers=[address], allow_other_workers=True
    )
    if "error" in answer:
        raise UsageError(
            f"The Dask worker {address} cannot play this. It gets your files, but needs the "
            f"agent's packages and keys in its own environment.\n{answer['error']}"
        )


async def _run_task(
    client: Any, function: Callable[..., Frame], *args: Any, **placed: Any
) -> Frame:
    from distributed.client import FutureCancelledError

    try:
        task = client.submit(function, *args, pure=False, retries=2, **placed)
        try:
            answer: Frame = await task
        finally:
            task.release()
    except (Exception, FutureCancelledError) as error:
        raise _cluster_lost(error) from error
    return answer


def _cluster_lost(error: BaseException) -> BackendError:
    cause = getattr(error, "reason", None) or error
    return BackendError(
        f"The Dask cluster cannot go on: {cause}. Check that its scheduler and workers are running."
    )
