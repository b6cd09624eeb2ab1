"""Tests a bench's present evals against mutants of a stored run."""

import asyncio
import itertools
import shutil
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from plurai_observability.evals.scoring import Scorer
from plurai_observability.models.roles import Roles
from plurai_observability.process.pool import ChildPool
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import ModelUse, Selection, TrialKey
from plurai_observability.search.mutate.mutator import ScenarioMutator
from plurai_observability.search.mutate.results import Entry, Results
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.protocol import Backend
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.setup import (
    LoadedBench,
    find_harness,
    inspect_harness,
    open_backend,
)
from plurai_observability.store.database import FILE_NAME, WAL_NAME
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError

_PROGRAM = "plurai_observability.search.mutate.program:MutantProgram"
_SCENARIOS_AT_ONCE = 4


async def mutate_run(
    folder: Path,
    settings: Settings,
    on_note: Callable[[str], None],
    bench_path: Path | None = None,
    eval_set_id: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, planned: None,
) -> Results:
    """Raises UsageError. Nothing is written to the run, and nothing goes to a platform.

    `on_progress` counts scenarios, from none done.
    """
    with _untouched(folder) as run:
        if run.info.kind != "bench":
            raise UsageError(f"{folder} is a run of a Benchmark. Name a run of a bench.")
        path = bench_path or Path(run.info.harness)
        if not path.exists():
            raise UsageError(f"There is no bench at {path}. Name its folder with --bench.")
        harness = find_harness(path)
        eval_set_id = eval_set_id or run.info.options.get("eval_set_id")
        results = Results()
        async with open_backend(harness.parent, settings) as backend:
            keys = await _scenarios(run, backend, eval_set_id, results)
            selection = Selection(
                scenario_ids=[key.scenario_id for key in keys],
                eval_set_id=eval_set_id,
                models=ModelUse(scoring_only=True),
            )
            async with _open_mocks(harness, backend, selection, settings, on_note) as bench:
                scorer = Scorer(Roles(harness.parent, settings))
                for found in await _mutate_all(run, bench, scorer, keys, on_progress):
                    results.survivors += found.survivors
                    results.killed += found.killed
                    results.undecided += found.undecided
                    results.skipped += found.skipped
                    results.discarded += found.discarded
                for entries in (results.survivors, results.killed, results.undecided):
                    entries[:] = map(bench.redactor.copy, entries)
                results.skipped[:] = map(bench.redactor.copy, results.skipped)
        return results


async def _mutate_all(
    run: RunStore,
    bench: LoadedBench,
    scorer: Scorer,
    keys: list[TrialKey],
    on_progress: Callable[[int, int], None],
) -> list[Results]:
    trial_ids = defaultdict(list)
    for row in run.rows():
        trial_ids[row.scenario_id].append(row.id)
    # Mutants that share a store outside their process must not overlap.
    is_shared = bench.config.world_state.owner == "external"
    places = asyncio.Semaphore(1 if is_shared else _SCENARIOS_AT_ONCE)

    done = itertools.count()
    on_progress(next(done), len(keys))

    async def mutate(key: TrialKey) -> Results:
        async with places:
            setup = await bench.backend.setup(key)
            shared = await bench.shared_world(key.set_id) if setup.has_shared_world else None
            trials = [run.trial(each) for each in trial_ids[key.scenario_id]]
            found = await ScenarioMutator(bench, scorer, key, setup, shared).mutate(trials)
        on_progress(next(done), len(keys))
        return found

    return await asyncio.gather(*map(mutate, keys))


async def _scenarios(
    run: RunStore, backend: Backend, eval_set_id: str | None, results: Results
) -> list[TrialKey]:
    """Those that the bench still has. The others are noted as skipped."""
    keys = []
    for item in run.items():
        if "extra_inject" in item.input:
            continue
        key = TrialKey(set_id=item.set_id, scenario_id=item.scenario_id, eval_set_id=eval_set_id)
        try:
            await backend.setup(key)
            keys.append(key)
        except UsageError as error:
            results.skipped.append(Entry(scenario_id=item.scenario_id, reason=str(error)))
    if not keys:
        why = results.skipped[0].reason if results.skipped else ""
        raise UsageError(f"None of this run's scenarios can be mutated. {why}")
    return keys


@contextmanager
def _untouched(folder: Path) -> Iterator[RunStore]:
    """Closing a killed run's database would fold its log into it, so a copy of that is read."""
    with tempfile.TemporaryDirectory(prefix="plurai-") as scratch:
        if (folder / WAL_NAME).is_file() and (folder / FILE_NAME).is_file():
            for name in (FILE_NAME, WAL_NAME):
                shutil.copyfile(folder / name, Path(scratch, name))
            folder = Path(scratch)
        with RunStore(folder) as run:
            yield run


@asynccontextmanager
async def _open_mocks(
    harness: Path,
    backend: Backend,
    selection: Selection,
    settings: Settings,
    on_note: Callable[[str], None],
) -> AsyncIterator[LoadedBench]:
    """Unlike a run, this needs no model for the user or for a tool."""
    config = load_config(harness.parent)
    redactor = Redactor(settings.secrets(), config.redact)
    catalog = await backend.catalog(selection)
    pool = ChildPool(
        harness.resolve(),
        config,
        private_prefixes=settings.private_prefixes(),
        isolation="fresh",
        fork=True,
        on_secrets=redactor.add_secrets,
        on_note=on_note,
        program=_PROGRAM,
    )
    try:
        yield LoadedBench(
            config=config,
            backend=backend,
            catalog=catalog,
            pool=pool,
            harness=await inspect_harness(pool, harness, redactor),
            redactor=redactor,
            recordings=None,
        )
    finally:
        await pool.close()
