"""A bench and its scenarios, as pytest sees them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, Protocol

import pytest

from plurai_observability.records.trials import AGENT_FAILURES, DatasetItem, FinishedTrial
from plurai_observability.reports.plain import trial_text
from plurai_observability.reports.text import one_line, printable
from plurai_observability.util.errors import UsageError


class ScenarioPlayer(Protocol):
    """What the nodes need of the plugin, which owns the run."""

    @property
    def trials(self) -> int: ...
    def scenarios(self) -> Iterable[DatasetItem]: ...
    def play(self, test: "ScenarioTest") -> list[FinishedTrial]: ...


class BenchFile(pytest.File):
    def __init__(self, *, plugin: ScenarioPlayer, names: list[str], **arguments: Any) -> None:
        """`names` are the tests that the command line chose by node id, if any."""
        super().__init__(**arguments)
        self._plugin = plugin
        self._names = names

    def collect(self) -> Iterator["ScenarioTest"]:
        try:
            items = {_test_name(item): item for item in self._plugin.scenarios()}
        except UsageError as error:
            raise self.CollectError(printable(str(error))) from None
        for name in dict.fromkeys(self._names) or items:
            if name not in items:
                raise self.CollectError(f"The bench has no scenario {name!r}.")
            yield ScenarioTest.from_parent(self, name=name, plugin=self._plugin, item=items[name])


class ScenarioTest(pytest.Item):
    """It plays in `setup`, where pytest counts a trial that was not scored as an error."""

    def __init__(self, *, plugin: ScenarioPlayer, item: DatasetItem, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.scenario_id = item.scenario_id
        self.extra_keyword_matches |= {item.set_id, *item.tags}
        self.add_marker("plurai")
        self._plugin = plugin
        self._failures: list[FinishedTrial] = []

    def setup(self) -> None:
        if self.config.getoption("setuponly", False):
            return
        try:
            unpassed = self._plugin.play(self)
        except UsageError as error:
            raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
        self._failures = [each for each in unpassed if each.result.status in AGENT_FAILURES]
        if unpassed and not self._failures:
            self._fail(unpassed)

    def runtest(self) -> None:
        if self._failures:
            self._fail(self._failures)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"

    def _fail(self, trials: list[FinishedTrial]) -> NoReturn:
        first = trials[0]
        lines = [one_line(first.result.reason), ""]
        if self._plugin.trials > 1:
            outcome = "failed" if self._failures else "went unscored"
            share = f"{len(trials)} of {self._plugin.trials} trials {outcome}"
            lines.append(f"{share}. This is trial {first.start.trial}.")
        pytest.fail("\n".join([*lines, trial_text(first)]), pytrace=False)


def _test_name(item: DatasetItem) -> str:
    return printable(item.scenario_id).replace("\n", "\\n")
