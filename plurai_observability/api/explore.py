"""`plurai explore`: one run whose trials are derived from its own results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from plurai_observability.api.run import Run, RunOutcome
from plurai_observability.bridge.protocol import ObservabilitySink
from plurai_observability.records.config import ToolMode
from plurai_observability.records.redaction import Redactor
from plurai_observability.runner.options import EXPLORING, RunOptions, new_run_id
from plurai_observability.runner.player import Player, SeveralRuns
from plurai_observability.runner.progress import RunObserver
from plurai_observability.search.explore.exceptions import ToolExceptions
from plurai_observability.search.explore.explorer import Explorer
from plurai_observability.search.explore.regressions import Originals, scenario_set
from plurai_observability.search.explore.results import FINDINGS_FILE, Exploration
from plurai_observability.search.explore.rounds import Rounds
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.catalog import eval_set
from plurai_observability.simulation.backend.embedded import EmbeddedBackend
from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.writing import yaml_text
from plurai_observability.simulation.player import BenchPlayer
from plurai_observability.store.database import RUNS_FOLDER, holds_run
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json
from plurai_observability.util.wording import suggest

_WORLD_FILE = "findings-world.json"
_ONLY_BENCHES = "plurai explore takes a bench, not a Benchmark. Name a folder with a simulate.py."


@dataclass
class Explored:
    outcome: RunOutcome
    found: Exploration


def explore_bench(
    options: RunOptions,
    settings: Settings,
    observer: RunObserver,
    sink: ObservabilitySink[Any] | None = None,
    *,
    depth: int | None = None,
    accept: Sequence[str] = (),
    plant: bool = False,
    raises: Sequence[str] = (),
) -> Explored:
    """Plays the search, and writes `exploration.json` and `findings.yaml` into the run folder."""
    if depth is not None and depth < 1:
        raise UsageError(f"--depth is {depth}. Give 1 or more.")
    if settings.backend.url:
        raise UsageError(
            "plurai explore reads the scenarios and their evals, which a served backend keeps to "
            "itself. Unset BACKEND__URL, and explore where the scenario files are."
        )
    out = options.out or RUNS_FOLDER / new_run_id()
    asked = _settled(options, depth, sorted(set(accept)), plant, list(raises))
    # The recordings are the run's own, so none is stale and the bench's are left alone.
    options = replace(options, out=out, cache="auto", cache_home=out.absolute(), exploring=asked)
    search = _Search(asked, observer)
    run = Run(options, settings, observer, sink, source=search.source, on_player=search.prepare)
    try:
        outcome = run.execute()
    except SeveralRuns:
        raise UsageError(_ONLY_BENCHES) from None
    try:
        return Explored(outcome, search.write(out))
    except OSError as error:
        raise UsageError(
            f"Cannot write the findings to {out}: {error}. Make room, and continue with --resume."
        ) from error


def _settled(
    options: RunOptions, depth: int | None, accept: list[str], plant: bool, raises: list[str]
) -> dict[str, Any]:
    """A resumed search may go deeper or start planting. The rest has shaped its trials."""
    earlier: dict[str, Any] = {}
    if options.resume and options.out and holds_run(options.out):
        with RunStore(options.out) as store:
            earlier = store.info.options.get(EXPLORING, {})
    for flag, given in (("accept", accept), ("raises", raises)):
        if earlier and given and given != earlier.get(flag):
            raise UsageError(
                f"--{flag} cannot change on --resume. Leave it out, or name another --out."
            )
    return {
        "depth": max(depth or 1, earlier.get("depth", 1)),
        "accept": earlier.get("accept", accept),
        "raises": earlier.get("raises", raises),
        "plant": plant or earlier.get("plant", False),
    }


class _Search:
    """Takes what it needs from the bench while that is open, and writes the results afterwards."""

    _explorer: Explorer
    _originals: Originals
    _redactor: Redactor
    _turn_timeout: float

    def __init__(self, asked: dict[str, Any], observer: RunObserver) -> None:
        self._asked = asked
        self._observer = observer

    def prepare(self, player: Player) -> None:
        if not isinstance(player, BenchPlayer):
            raise UsageError(_ONLY_BENCHES)
        bench = player.bench
        for tool in self._asked["accept"]:
            if tool not in bench.tools:
                raise UsageError(
                    f"--accept names {tool!r}, which is no tool of the bench. "
                    f"{suggest(tool, bench.tools)}"
                )
        assert isinstance(bench.backend, EmbeddedBackend)
        files = bench.backend.bench
        added = eval_set(files, player.limits.eval_set_id)
        self._originals = Originals(player.items, files, added, player.limits.max_turns)
        self._turn_timeout = player.limits.turn_timeout
        # A planted instruction must never ask for a tool whose real body would run.
        modes = {name: tool.mode for name, tool in bench.config.tools.items()}
        modes |= cast(dict[str, ToolMode], bench.harness.routed)
        mocked = {n: t for n, t in bench.tools.items() if modes.get(n) not in ("real", "observe")}
        self._redactor = player.redactor
        asked = dict(self._asked)
        returning = [n for n, tool in bench.config.tools.items() if tool.error_channel == "returns"]
        exceptions = ToolExceptions(asked.pop("raises"), player.items, bench.tools, returning)
        worlds = {item.set_id: files.sets[item.set_id].world for item in player.items}
        self._explorer = Explorer(player.items, mocked, worlds, exceptions, **asked)

    def source(self, player: Player, store: RunStore) -> Rounds:
        return Rounds(self._explorer.rounds(), store, self._observer)

    def write(self, folder: Path) -> Exploration:
        found = self._explorer.exploration()
        found.write(folder)
        if not found.findings:
            # A set needs a scenario, so there is no file for no findings.
            (folder / FINDINGS_FILE).unlink(missing_ok=True)
            return found
        content = scenario_set(found.findings, self._originals)
        comment = [finding.sentence for finding in found.findings]
        comment += ["", "To keep these as tests, copy this file into the bench's scenarios folder."]
        if any(finding.kind == "hang" for finding in found.findings):
            comment += [f"Play them with --turn-timeout {self._turn_timeout:g}, as the search did."]
        redacted = json.loads(self._redactor.json(content))
        if redacted != json.loads(to_json(content)):
            comment += ["Some values were redacted. Put them back from the original scenarios."]
        if len(world := to_json(redacted.get("world"))) > limits.YAML_BYTES / 4:
            (folder / _WORLD_FILE).write_text(world, encoding="utf-8")
            redacted["world"] = _WORLD_FILE
            comment += [f"Copy {_WORLD_FILE} with it."]
        text = "".join(f"# {line}".rstrip() + "\n" for line in map(_one_line, comment))
        data = (text + yaml_text(redacted)).encode(errors="backslashreplace")
        (folder / FINDINGS_FILE).write_bytes(data)
        return found


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
