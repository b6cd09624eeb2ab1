"""A finished episode, rebuilt from a run folder so that its Verifiers can score it again."""

from typing import Any

from plurai_observability.environments.definitions import Task
from plurai_observability.environments.frames import ChangesRead, StoredEpisodeFields, VerifierRan
from plurai_observability.environments.host import states
from plurai_observability.environments.host.episode import Announce, Episode, verdict_of
from plurai_observability.environments.host.outside_reads import outside_read
from plurai_observability.environments.host.views import Step, Trial
from plurai_observability.evals.verdict import Undecided, undecided

_ANOTHER_START = "the Apps now start from another State than in that trial"
_INEXACT = "its State held values that JSON does not keep"


class StoredEpisode(Episode):
    """It takes no step. `reset` gives the starting State, to which the stored changes are applied.

    A Verifier that reads something which cannot be rebuilt exactly decides nothing.
    """

    def __init__(
        self, task: Task, announce: Announce, hook_seconds: float, stored: StoredEpisodeFields
    ) -> None:
        super().__init__(task, announce, hook_seconds)
        self._stored = stored
        self._steps = [Step(**fields) for fields in stored["steps"]]
        self._missing = dict(stored["missing"], query="actions are not run for a stored trial")
        self._start_is_known = False

    def reset(self) -> str:
        observation = super().reset()
        stored, start = self._stored, self._at_start
        was_exact = stored["digest"] == states.digest(start, exact=True)
        self._start_is_known = was_exact or stored["digest"] == states.digest(start, exact=False)
        if not was_exact:
            self._missing.setdefault("states", _INEXACT if self._start_is_known else _ANOTHER_START)
        if "states" not in self._missing:
            with self._time_limited("Rebuilding the State"):
                if not states.restore(self._environment.apps, start, stored["changes"]):
                    self._missing["states"] = "the stored State no longer fits its class"
        return observation

    def state_changes(self, with_start: bool = False) -> ChangesRead:
        answer = ChangesRead(changes=self._stored["changes"], digest=self._stored["digest"])
        if with_start and self._start_is_known:
            answer["start"] = self._at_start
        return answer

    def run_verifier(self, name: str, response: str, stop_reason: str) -> VerifierRan:
        (verifier,) = (each for each in self._task.verifiers if each.name == name)
        trial = _StoredTrial(
            self._task, self._steps, self._query, response=response, stop_reason=stop_reason
        )
        trial._missing = self._missing
        with self._time_limited(f"The Verifier {name!r}"):
            if outside := outside_read(verifier, self._task):
                trial._lacked = f"It uses {outside}, which a stored trial does not hold."
            else:
                verdict = verdict_of(verifier, trial)
        if trial._lacked:
            return VerifierRan(verdict=undecided(name, trial._lacked), lacks_data=True)
        return VerifierRan(verdict=verdict)


class _StoredTrial(Trial):
    _missing: dict[str, str]
    _lacked: str | None = None
    """Remembered, because a Verifier may catch the exception and go on to a verdict."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and (why := self._missing.get(name)):
            self._lacked = f"It reads trial.{name}, and {why}."
            raise Undecided(self._lacked)
        return super().__getattribute__(name)
