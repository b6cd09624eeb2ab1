"""What a run is asked to do, and what `--resume` may change of it."""

import math
import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from plurai_observability.process.pool import Isolation
from plurai_observability.records.scenarios import (
    CacheMode,
    ModelUse,
    Selection,
)
from plurai_observability.records.trials import RunKind
from plurai_observability.store.reader import RunInfo
from plurai_observability.util.errors import UsageError

DEFAULT_BENCH = Path("plurai_sim")

_DEFAULTS = {"trials": 1, "concurrency": 4, "turn_timeout": 120.0, "isolation": "fresh"}
RESCORED_FROM = "rescored_from"
# These decide which trials there are and what they mean, so a resumed run keeps them.
_FIXED = (
    *("scenario_set_id", "scenario_id", "tag", "eval_set_id"),
    *("trials", "max_turns", "agent", "agent_version"),
)
_ADJUSTABLE = ("concurrency", "turn_timeout", "scenario_time_budget", "isolation", "cache")


@dataclass(kw_only=True)
class TrialLimits:
    """How the trials of a run are played."""

    eval_set_id: str | None = None
    max_turns: int | None = None
    turn_timeout: float = 120.0
    time_budget: float | None = None
    """For the agent's turns together. The time that the user takes is not the agent's."""
    cache: CacheMode = "off"
    mock_service_url: str | None = None
    redrive: bool = True
    """Replay a trial, once, after a provider failure."""
    redrive_after_turn_timeout: bool = False


@dataclass(kw_only=True)
class RunOptions:
    """Named as the flags are. None, or an empty list, is "not given"."""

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
    delivery_timeout: float = 60.0
    kind: RunKind | None = None
    """It has no flag. A resumed run knows it, and otherwise importing `path` tells."""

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

    def continuing(self, earlier: RunInfo) -> "RunOptions":
        """Fills in what the interrupted run was given."""
        if RESCORED_FROM in earlier.options:
            raise UsageError(
                f"{self.out} was written by plurai rescore, so it cannot be resumed. "
                "Rescore again, with another --out."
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
        return replace(self, path=path, kind=earlier.kind, **earlier.options | self.given())

    def given(self) -> dict[str, Any]:
        """The options that a run remembers."""
        return {name: value for name in _FIXED + _ADJUSTABLE if (value := getattr(self, name))}

    def settled(self, name: str) -> Any:
        return getattr(self, name) or _DEFAULTS[name]

    def selection(self) -> Selection:
        return Selection(
            set_id=self.scenario_set_id,
            scenario_ids=self.scenario_id,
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


def require_unchanged(earlier: RunInfo, now: dict[str, str]) -> None:
    before = earlier.fingerprint
    if changed := [part for part in before | now if before.get(part) != now.get(part)]:
        raise UsageError(
            f"The bench has changed since this run began: {', '.join(changed)}. Undo the change "
            "to resume, or start a new run with another --out."
        )
