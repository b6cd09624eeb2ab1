"""Turns what a Verifier's functions return into verdicts and rewards."""

import math
import traceback
from typing import Any, SupportsFloat

from plurai_observability.environments.calling import call_hook, on_own_loop
from plurai_observability.environments.definitions import Verifier
from plurai_observability.environments.views import Step, Trial
from plurai_observability.records.trials import Verdict
from plurai_observability.records.values import clean_text, describe
from plurai_observability.world.faults import error_text


def verdict_of(verifier: Verifier, trial: Trial) -> Verdict:
    """A Verifier that breaks decides nothing. A failed `assert` is a failure."""
    assert verifier.score is not None
    name = verifier.name
    try:
        answer = on_own_loop(verifier.score(trial))
    except AssertionError as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        comment = clean_text(str(error))[:1000] or f"failed at: {line}"
        return Verdict(name=name, passed=False, score=0.0, comment=comment)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Verdict(name=name, passed=None, score=None, comment=f"raised {error_text(error)}")
    score = _number(answer)
    if score is None or not 0 <= score <= 1:
        comment = f"returned {describe(answer):.100}. Return True, False or a number from 0 to 1."
        return Verdict(name=name, passed=None, score=None, comment=comment)
    passed = score >= verifier.threshold
    shortfall = f"scored {score:g}, below the threshold of {verifier.threshold:g}"
    comment = "" if passed else "returned False" if answer is False else shortfall
    return Verdict(name=name, passed=passed, score=score, comment=comment)


def reward_of(verifier: Verifier, step: Step, trial: Trial) -> float | None:
    """None, with the cause in the trial's log, if the function breaks. The episode goes on."""
    assert verifier.reward is not None
    try:
        answer = call_hook(verifier.reward, step, trial)
        if (reward := _number(0 if answer is None else answer)) is None:
            raise TypeError(f"The reward of {verifier.name!r} is {describe(answer):.100}.")
    except (Exception, SystemExit):
        traceback.print_exc()
        return None
    return reward


def _number(value: Any) -> float | None:
    try:
        number = float(value) if isinstance(value, SupportsFloat) else math.nan
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
