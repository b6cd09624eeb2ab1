"""Adds a bench to a pytest session, and records its tests as one run."""

import asyncio
import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from plurai_observability.api.players import open_player
from plurai_observability.pytest_plugin.background import BackgroundRun
from plurai_observability.pytest_plugin.nodes import BenchFile, ScenarioTest
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.reports.terminal import closing_lines, delivery_lines
from plurai_observability.reports.text import printable
from plurai_observability.runner.options import RunOptions, new_run_id
from plurai_observability.runner.player import SeveralRuns
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.setup import find_harness
from plurai_observability.store.database import RUNS_FOLDER
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError

# Keys in what xdist passes to a worker and back.
_FOLDER = "plurai_folder"
_LINES = "plurai_lines"


class BenchPlugin:
    def __init__(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "plurai: a scenario of the bench that --plurai names")
        self._config = config
        self._worker: dict[str, Any] | None = getattr(config, "workerinput", None)
        given = config.getoption("plurai_trials")
        self.trials: int = 1 if given is None else given
        try:
            if self.trials < 1:
                raise UsageError(f"--plurai-trials is {given}. Give a number above 0.")
            # Absolute, because other tests may change the working directory.
            self._source = find_harness(Path(config.getoption("plurai"))).resolve()
            self._folder = self._choose_folder().absolute()
        except UsageError as error:
            raise pytest.UsageError(printable(str(error))) from None
        self._options = RunOptions(path=self._source, out=self._folder, trials=given)
        self._names: list[str] = []
        self._scenario_count = 0
        self._run: BackgroundRun | None = None
        self._played_ahead = False
        self._notes: list[str] = []
        self._lines: list[str] = []

    def scenarios(self) -> Sequence[DatasetItem]:
        """Checks the settings and the harness too, so that a mistake stops the collection."""

        async def read() -> Sequence[DatasetItem]:
            async with open_player(self._options, self._settings, self._note) as player:
                return player.items

        self._settings = Settings()
        try:
            # Unlike `asyncio.run`, this leaves the thread's own loop to the project's tests.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                items = runner.run(read())
        except SeveralRuns:
            raise UsageError(
                f"{self._source} defines several Agents. Play it with: plurai run"
            ) from None
        self._scenario_count = len(items)
        return items

    def play(self, test: ScenarioTest) -> list[FinishedTrial]:
        """Plays the test's scenario, and returns its trials that did not pass."""
        if self._run is None:
            self._run = self._start(test.session)
        # With -x nothing may be played beyond the failure, and xdist deals tests one by one.
        if not (self._played_ahead or self._worker or self._config.getoption("maxfail")):
            self._played_ahead = True
            self._run.ask(each.scenario_id for each in _certain_from(test))
        return self._run.wait_for(test.scenario_id)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Takes our node ids off the command line, or pytest would import the harness itself."""
        others = []
        for argument in self._config.args:
            path, _, name = argument.partition("::")
            if Path(path).resolve() != self._source:
                others.append(argument)
            elif name:
                self._names.append(name)
        self._config.args = others

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            nodeid = Path(os.path.relpath(self._source, self._config.rootpath)).as_posix()
            bench = BenchFile.from_parent(
                collector, path=self._source, nodeid=nodeid, plugin=self, names=self._names
            )
            report.result.append(bench)
        return report

    def pytest_sessionfinish(self) -> None:
        if self._run and (outcome := self._run.finish()):
            with RunStore(outcome.summary.folder) as store:
                lines = list(closing_lines(store, outcome.summary))
            if outcome.delivery:
                lines += delivery_lines(outcome.delivery, outcome.summary)
            self._lines += [f"Error: {outcome.stopped_by}"] * bool(outcome.stopped_by)
            self._lines += [line.text for line in lines]
        if self._worker:
            vars(self._config)["workeroutput"][_LINES] = [self._notes, self._lines]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if lines := [*dict.fromkeys(self._notes), *self._lines]:
            terminalreporter.section("plurai")
            for line in lines:
                terminalreporter.line(printable(line))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_FOLDER] = str(self._folder)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        notes, lines = getattr(node, "workeroutput", {}).pop(_LINES, ([], []))
        self._notes += notes
        self._lines += lines

    def _choose_folder(self) -> Path:
        if self._worker:
            return Path(self._worker[_FOLDER], self._worker["workerid"])
        folder = Path(self._config.getoption("plurai_out") or RUNS_FOLDER / new_run_id())
        if folder.is_file() or any(folder.glob("*")):
            raise UsageError(f"{folder} is in use. Name a new or empty folder with --plurai-out.")
        return folder

    def _start(self, session: pytest.Session) -> BackgroundRun:
        chosen = [test.scenario_id for test in session.items if isinstance(test, ScenarioTest)]
        options = self._options
        if len(chosen) < self._scenario_count:
            options = replace(options, scenario_id=chosen)
        return BackgroundRun(options, self._settings, self._note, is_shared=bool(self._worker))

    def _note(self, text: str) -> None:
        self._notes.append(f"Warning: {text}")


def _certain_from(first: ScenarioTest) -> Iterator[ScenarioTest]:
    """The scenarios that will surely run: this one and later ones, unless marked to be skipped."""
    for test in itertools.dropwhile(lambda test: test is not first, first.session.items):
        marks = {mark.name for mark in test.iter_markers()}
        if isinstance(test, ScenarioTest) and not marks & {"skip", "skipif"}:
            yield test
