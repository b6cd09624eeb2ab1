"""Scores evals on events that a test writes out, with no bench."""

import asyncio
from pathlib import Path

from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.given import problems_in_evals
from plurai_observability.evals.scoring import Scorer
from plurai_observability.models.roles import Roles
from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Played, TrialKey

DONE = TurnEvent(index=1, reply="Done.")


def call(tool, /, **args):
    return ToolEvent(turn=1, tool=tool, args=args)


def verdict_of(check, *events, world=None, config=None, **played):
    evals = [{"name": "e", **check}]
    assert problems_in_evals(evals) == []
    if not any(isinstance(event, TurnEvent) for event in events):
        events = (*events, DONE)
    evidence = Evidence(
        Played(events=list(events), **{"written": {}} | played), world, config=config
    )
    key = TrialKey(set_id="main", scenario_id="s1")
    (verdict,) = asyncio.run(Scorer(Roles(Path(), None)).score(evals, evidence, key)).verdicts
    return verdict
