"""Applies a scenario's evals to a trial."""

import asyncio
from collections.abc import Sequence
from functools import partial

from plurai_observability.backend.checks import COMPARISONS
from plurai_observability.backend.evidence import Evidence, Undecided
from plurai_observability.backend.python_evals import run_python_eval
from plurai_observability.backend.redacted import read_by
from plurai_observability.backend.roles import Roles
from plurai_observability.bench.eval_modules import EvalModules
from plurai_observability.bench.formats import Eval, Scenario, check_of
from plurai_observability.models import ModelError
from plurai_observability.records.scenarios import Scoring, TrialKey
from plurai_observability.records.trials import Verdict


async def score(
    evals: Sequence[Eval], evidence: Evidence, modules: EvalModules, roles: Roles, key: TrialKey
) -> Scoring:
    verdicts = {s["name"]: await _verdict(s, evidence, modules) for s in evals if "judge" not in s}
    judging = [_judged(spec, evidence, roles, key) for spec in evals if "judge" in spec]
    judged = await asyncio.gather(*judging) if judging else []
    verdicts |= {verdict.name: verdict for part in judged for verdict in part.verdicts}
    # A judge's outage must not excuse, or win a replay for, a trial that has already failed.
    failed = any(verdict.passed is False for verdict in verdicts.values())
    return Scoring(
        verdicts=[verdicts[spec["name"]] for spec in evals],
        world_changes=evidence.world_changes,
        world_digest=evidence.world_digest,
        faults=[fault for part in judged for fault in part.faults if not failed],
        model_calls=[call for part in judged for call in part.model_calls],
    )


async def audit_failure(
    scoring: Scoring, scenario: Scenario, evidence: Evidence, roles: Roles, key: TrialKey
) -> None:
    """Adds the simulated user's fault, if it has one. With no finding, the failure stands."""
    failed = next((verdict for verdict in scoring.verdicts if verdict.passed is False), None)
    if failed is None:
        return
    from plurai_observability.backend.audit import audit

    caller = roles.caller("judge", key, "audit")
    try:
        if fault := await audit(caller, scenario, evidence, key.trial):
            scoring.faults.append(fault)
    except (ModelError, Undecided) as error:
        failed.comment += f" (The simulated user could not be audited. {error})"
    scoring.model_calls += caller.calls


async def _judged(spec: Eval, evidence: Evidence, roles: Roles, key: TrialKey) -> Scoring:
    from plurai_observability.backend.judge import judge

    try:
        return await judge(spec, evidence, partial(roles.caller, "judge", key, spec["name"]))
    except Undecided as reason:
        return Scoring(verdicts=[_undecided(spec, reason)])


async def _verdict(spec: Eval, evidence: Evidence, modules: EvalModules) -> Verdict:
    try:
        if "python" in spec:
            wrong = await run_python_eval(spec, evidence, modules)
        else:
            if evidence.stored:
                evidence.intact(read_by(spec, evidence))
            wrong = COMPARISONS[check_of(spec)](spec, evidence)
    except Undecided as reason:
        return _undecided(spec, reason)
    return Verdict(name=spec["name"], passed=not wrong, score=float(not wrong), comment=wrong)


def _undecided(spec: Eval, reason: Undecided) -> Verdict:
    return Verdict(name=spec["name"], passed=None, score=None, comment=str(reason))
