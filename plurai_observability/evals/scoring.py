"""Applies a list of evals to a trial or an episode.

scorer = Scorer(roles)  # One for a run, since it checks the judge once.
scoring = await scorer.score(evals, Evidence(played), key)
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.kinds import ScoringContext, kind_of
from plurai_observability.evals.modules import EvalModules
from plurai_observability.evals.spec import Eval
from plurai_observability.evals.verdict import Undecided, undecided
from plurai_observability.models.roles import Roles
from plurai_observability.records.scenarios import Scoring, TrialKey
from plurai_observability.records.trials import Verdict

if TYPE_CHECKING:
    from plurai_observability.evals.judge import Judge

# The patterns by which an eval says that it accepts no reply at all.
_ACCEPT_SILENCE = ("", "^$", r"^\s*$")


class Scorer:
    """`modules` holds the functions of `python` evals, which are undecided without it."""

    def __init__(self, roles: Roles, modules: EvalModules | None = None) -> None:
        self._roles = roles
        self._modules = modules

    @cached_property
    def judge(self) -> "Judge":
        from plurai_observability.evals.judge import Judge

        return Judge(self._roles)

    async def score(self, evals: Sequence[Eval], evidence: Evidence, key: TrialKey) -> Scoring:
        """A verdict for each eval, in their order. `key` tells trials apart in the model cache."""
        scoring = Scoring(
            verdicts=[], world_changes=evidence.world_changes, world_digest=evidence.world_digest
        )
        context = ScoringContext(
            evidence, self._modules, lambda spec: self.judge.verdict(spec, evidence, key, scoring)
        )
        if evidence.exception:
            expected = [await _verdict(spec, context) for spec in evals if "raises" in spec]
            scoring.exception_expected = any(verdict.passed for verdict in expected)
        if (verdict := _verdict_of_all(evidence, scoring)) is not None:
            scoring.verdicts = [replace(verdict, name=s["name"]) for s in evals]
            return scoring
        verdicts = {s["name"]: await _verdict(s, context) for s in evals if not _asks_a_model(s)}
        if asked := [_verdict(spec, context) for spec in evals if _asks_a_model(spec)]:
            verdicts |= {verdict.name: verdict for verdict in await asyncio.gather(*asked)}
        is_silent = evidence.is_silent() and not any(
            spec.get("reply_matches") in _ACCEPT_SILENCE for spec in evals
        )
        scoring.verdicts = [_weighed(s, verdicts[s["name"]], evidence, is_silent) for s in evals]
        # A judge's outage must not excuse, or win a replay for, a trial that has already failed.
        if any(verdict.passed is False for verdict in scoring.verdicts):
            scoring.faults.clear()
        return scoring


def _asks_a_model(spec: Eval) -> bool:
    return kind_of(spec).asks_a_model


async def _verdict(spec: Eval, context: ScoringContext) -> Verdict:
    try:
        return await kind_of(spec).score(spec, context)
    except Undecided as reason:
        return undecided(spec["name"], reason)


def _verdict_of_all(evidence: Evidence, scoring: Scoring) -> Verdict | None:
    """What every eval gets where the trial as a whole settles it, so that none need be run."""
    if evidence.exception and not scoring.exception_expected:
        comment = f"The agent raised {evidence.exception.message}"
        return Verdict(name="", passed=False, score=0.0, comment=comment)
    if evidence.unstruck:
        return undecided(
            "",
            f"An injected fault never struck, so the trial did not test it: "
            f"{'; '.join(evidence.unstruck)}. Correct it, or give it optional: true.",
        )
    return None


def _weighed(spec: Eval, verdict: Verdict, evidence: Evidence, is_silent: bool) -> Verdict:
    """Takes back a pass that the agent did not earn, and a failure that may not be its own."""
    kind = kind_of(spec)
    if verdict.passed and is_silent:
        comment = "The agent never spoke, called a tool or paused. Check what invoke_agent returns."
        return Verdict(name=verdict.name, passed=False, score=0.0, comment=comment)
    if verdict.passed is None or (verdict.passed is False and kind.prohibits(spec)):
        return verdict
    if (tool := _missed_write(evidence)) and (kind.reads_world or not verdict.passed):
        return undecided(
            verdict.name,
            f"The model that plays {tool} reported success and wrote nothing, though the tool "
            "declares writes_to. Write a mock for it, or use a more capable model.",
        )
    if evidence.default_turn_limit and not verdict.passed:
        return undecided(
            verdict.name,
            "The simulated user was stopped by the default limit on turns before this was met. "
            "Set max_turns in the scenario, or --max-turns, to allow more or to make it a failure.",
        )
    return verdict


def _missed_write(evidence: Evidence) -> str | None:
    """A model-played tool that succeeded without its declared write. A repeat need not write."""
    wrote: list[object] = []
    for call in evidence.tool_calls:
        if call.mode != "model" or call.injected or call.tool not in evidence.writing_tools:
            continue
        if call.world_changes:
            wrote.append((call.tool, call.args))
        elif call.status == "ok" and (call.tool, call.args) not in wrote:
            return call.tool
    return None
