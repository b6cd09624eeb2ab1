"""What a run is asked to do, and what `--resume` may change of it."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args

from plurai_observability.process.pool import Isolation
from plurai_observability.records.scenarios import (
    CacheMode,
    ModelUse,
    Selection,
)
from plurai_observability.records.trials import DatasetItem, RunKind
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.util.errors import UsageError

DEFAULT_BENCH = Path("plurai_sim")

_DEFAULTS = {"trials": 1, "concurrency": 4, "turn_timeout": 120.0, "isolation": "fresh"}
RESCORED_FROM = "rescored_from"
EXPLORING = "exploring"
MOST_TRIALS_AT_ONCE = 64
"""Each is a process with an agent in it. Only a higher `--concurrency` allows more."""
# These decide which trials there are and what they mean, so a resumed run keeps them.
_FIXED = (
    *("scenario_set_id", "scenario_id", "tag", "eval_set_id"),
    *("trials", "max_turns", "agent", "agent_version"),
)
_ADJUSTABLE = (
    "concurrency",
    "turn_timeout",
    "scenario_time_budget",
    "isolation",
    "cache",
    "max_cost",
    EXPLORING,
)
_REMEMBERED = _FIXED + _ADJUSTABLE


class NothingFailed(UsageError):
    """`--failed` names a run in which every scenario passed."""


@dataclass(kw_only=True)
class TrialLimits:
    """How the trials of a run are played."""

    eval_set_id: str | None = None
    max_turns: int | None = None
    turn_timeout: float = 120.0
    time_budget: float | None = None
    """Seconds for all of the agent's turns. The simulated user's time does not count."""
    cache: CacheMode = "off"
    mock_service_url: str | None = None
    redrive: bool = True
    """Replay a trial, once, after a provider failure."""
    redrive_after_turn_timeout: bool = False


@dataclass(kw_only=True)
class RunOptions:
    """Each field is named as its flag. None or an empty list means that it was not given."""

    path: Path | None = None
    out: Path | None = None
    scenario_set_id: str | None = None
    scenario_id: list[str] = field(default_factory=list)
    tag: list[str] = field(default_factory=list)
    eval_set_id: str | None = None
    trials: int | None = None
    concurrency: int | None = None
    max_turns: int | None = None
    turn_timeout: float | None = None
    scenario_time_budget: float | None = None
    agent: str | None = None
    agent_version: str | None = None
    isolation: Isolation | None = None
    max_cost: float | None = None
    cache: CacheMode | None = None
    dask: str | None = None
    resume: bool = False
    failed: Path | None = None
    delivery_timeout: float = 60.0
    require_delivery: bool = False
    kind: RunKind | None = None
    """It has no flag. A resumed run knows it, and otherwise importing `path` tells."""
    cache_home: Path | None = None
    """The folder that holds the model cache, in place of the bench's. It has no flag."""
    exploring: dict[str, Any] | None = None
    """What `plurai explore` was asked. Only that command can resume the run."""

    def __post_init__(self) -> None:
        limits = ("max_turns", "turn_timeout", "scenario_time_budget", "max_cost")
        for name in ("trials", "concurrency", *limits):
            require_above_zero(flag(name), getattr(self, name))
        if not 0 <= self.delivery_timeout < math.inf:
            raise UsageError(f"--delivery-timeout is {self.delivery_timeout}. Give 0 or more.")
        if self.isolation not in (None, "fresh", "reuse"):
            raise UsageError(f"--isolation is {self.isolation!r}. Give fresh or reuse.")
        if self.cache not in (None, *get_args(CacheMode)):
            raise UsageError(f"--cache is {self.cache!r}. Give record, replay, auto or off.")
        if self.resume and self.out is None:
            raise UsageError("--resume needs the run to continue. Name its folder with --out.")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "RunOptions":
        """Takes those of a function's arguments that name an option."""
        given = {f.name: v for f in fields(cls) if (v := arguments.get(f.name)) is not None}
        # A run that only borrows the options of an exploration is no exploration.
        given.pop(EXPLORING, None)
        for name in given.keys() & {"path", "out", "failed"}:
            given[name] = Path(given[name])
        for name in given.keys() & {"scenario_id", "tag"}:
            given[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
        return cls(**given)

    def narrowed_to_failures(self, earlier: RunStore) -> "RunOptions":
        """For `--failed`. The bench, the eval set and the Agent default to those of `earlier`."""
        names = [
            item.scenario_id
            for item in _unpassed_items(earlier)
            if self.scenario_set_id in (None, item.set_id)
            and (not self.scenario_id or item.scenario_id in self.scenario_id)
            and (not self.tag or set(self.tag) & set(item.tags))
        ]
        if not names:
            selected = " that is selected" * bool(
                self.scenario_set_id or self.scenario_id or self.tag
            )
            raise NothingFailed(
                f"Every scenario{selected} passed in {self.failed}. Nothing to play."
            )
        return replace(
            self,
            scenario_id=names,
            path=self.path or Path(earlier.info.harness),
            eval_set_id=self.eval_set_id or earlier.info.options.get("eval_set_id"),
            agent=self.agent or earlier.info.options.get("agent"),
        )

    def continuing(self, earlier: RunInfo) -> "RunOptions":
        """Fills in what the interrupted run was given."""
        if RESCORED_FROM in earlier.options:
            raise UsageError(
                f"{self.out} was written by plurai rescore, so it cannot be resumed. "
                "Rescore again, with another --out."
            )
        if bool(self.exploring) != (EXPLORING in earlier.options):
            other = "run" if self.exploring else "explore"
            raise UsageError(
                f"{self.out} was not written by this command. Resume it with plurai {other}, or "
                "name another --out."
            )
        if not (earlier.planned or self.exploring):
            raise UsageError(
                f"{self.out} chose its trials from their results, so it cannot be resumed. "
                "Repeat the command that wrote it, with another --out."
            )
        settled = _DEFAULTS | earlier.options
        for name in _FIXED:
            if (given := getattr(self, name)) and given != settled.get(name):
                began = f"with {flag(name)} {settled[name]}" if name in settled else "without it"
                raise UsageError(
                    f"{flag(name)} cannot change on --resume: the run began {began}. "
                    "Leave it out, or start a new run."
                )
        path = self.path or Path(earlier.harness)
        kept = {name: earlier.options[name] for name in earlier.options.keys() & _REMEMBERED}
        return replace(self, path=path, kind=earlier.kind, **kept | self.given())

    def given(self) -> dict[str, Any]:
        """The options that a run remembers."""
        return {name: value for name in _REMEMBERED if (value := getattr(self, name))}

    def settled(self, name: str) -> Any:
        return getattr(self, name) or _DEFAULTS[name]

    def trials_at_once(self, scenarios: int) -> int:
        """The most that play side by side on this machine."""
        concurrency: int = self.settled("concurrency")
        wanted: int = min(concurrency, scenarios) * self.settled("trials")
        return min(wanted, max(concurrency, MOST_TRIALS_AT_ONCE))

    def adjusted(self) -> dict[str, Any]:
        """The options that `--resume` may change, and that later resumes then keep."""
        return {name: value for name, value in self.given().items() if name in _ADJUSTABLE}

    def selection(self) -> Selection:
        return Selection(
            set_id=self.scenario_set_id,
            scenario_ids=self.scenario_id,
            ids_may_be_gone=self.failed is not None,
            tags=self.tag,
            eval_set_id=self.eval_set_id,
            models=ModelUse(cache=self.cache or "off", priced=self.max_cost is not None),
        )

    def limits(self) -> TrialLimits:
        return TrialLimits(
            eval_set_id=self.eval_set_id,
            max_turns=self.max_turns,
            turn_timeout=self.settled("turn_timeout"),
            time_budget=self.scenario_time_budget,
            cache=self.cache or "off",
        )


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_above_zero(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UsageError(f"{name} is {value}. Give a number above 0.")


def _unpassed_items(run: RunStore) -> Iterator[DatasetItem]:
    """The bench's scenarios with a trial that did not pass, or that was never played."""
    passed, unpassed = Counter[str](), set()
    for row in run.rows():
        if row.status == "passed":
            passed[row.scenario_id] += 1
        else:
            unpassed.add(row.scenario_id)
            if not run.info.planned:
                unpassed.add(run.trial(row.id).start.variant_of or row.scenario_id)
    for item in run.items():
        is_unfinished = run.info.planned and passed[item.scenario_id] < run.info.trials
        if (is_unfinished or item.scenario_id in unpassed) and "extra_inject" not in item.input:
            yield item
